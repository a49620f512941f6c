def table() -> None:
    raise NotImplementedError
