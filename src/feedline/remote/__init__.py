"""Files by random access, on this machine or at an fsspec address. It imports no other package of ours."""
