def coco() -> None:
    raise NotImplementedError
