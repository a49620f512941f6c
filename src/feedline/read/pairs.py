def pairs() -> None:
    raise NotImplementedError
