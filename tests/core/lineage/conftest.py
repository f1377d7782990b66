from tests.sync.conftest import pair, template

__all__ = ["pair", "template"]
