def voc() -> None:
    raise NotImplementedError
