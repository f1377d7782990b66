from tests.session.kit import root, template

__all__ = ["root", "template"]
