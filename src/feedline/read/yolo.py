def yolo() -> None:
    raise NotImplementedError
