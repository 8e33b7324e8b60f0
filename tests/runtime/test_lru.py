from oilcast.runtime.lru import LruCache


def test_least_recently_used_value_is_dropped():
    cache = LruCache(2)
    cache.set_value("a", 1)
    cache.set_value("b", 2)
    assert cache.get_or_compute("a", lambda: 0) == 1
    assert cache.get_or_compute("c", lambda: 3) == 3
    assert [cache.get_value(key) for key in "abc"] == [1, None, 3]
