from scrapy_frontiers.extensions.bundled import EXTENSIONS, ORDER


def test_each_extension_comes_after_those_that_it_relies_on():
    for (first, second), reason in ORDER.items():
        assert EXTENSIONS.index(first) < EXTENSIONS.index(second), reason
