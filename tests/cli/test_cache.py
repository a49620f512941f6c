from feedline.io.cache import paged
from feedline.io.storage import digest
from tests.io.test_cache import files_with_content, is_cached, make, write_old_layout, write_strangers


def test_clear_removes_what_was_built_and_nothing_else(feedline, tmp_path_factory, cache_folder):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    make("a"), paged.write(digest("piece"), b"x")
    write_old_layout(cache_folder)
    strangers = write_strangers(cache_folder, elsewhere)
    shown = feedline("cache --json").json
    assert set(shown["rebuildable"]) == {"test", "pieces", "0.1.0"} and shown["downloads"] == {"datasets": 8}
    assert "FEEDLINE_CACHE_GB" in feedline("cache").out
    planned = feedline("cache clear --dry-run --json").json
    assert feedline("cache show --json").json == shown
    assert feedline("cache clear --json").json == planned | {"dry_run": False}
    assert planned["bytes"] == sum(kind["bytes"] for kind in shown["rebuildable"].values())
    assert files_with_content(cache_folder, elsewhere) == strangers


def test_clear_leaves_an_entry_that_is_in_use(feedline):
    held = make("a")
    assert len(feedline("cache clear --json").json["in_use"]) == 1 and is_cached("a")
    del held
    assert "Freed 1.0 MB" in feedline("cache clear").out and not is_cached("a")
