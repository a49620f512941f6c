from tests.support.servers import s3, s3_server, small_chunks, store, web  # noqa: F401
