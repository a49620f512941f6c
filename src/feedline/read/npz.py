def npz() -> None:
    raise NotImplementedError
