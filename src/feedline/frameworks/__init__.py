"""One small adapter for each framework, imported only when asked for."""
