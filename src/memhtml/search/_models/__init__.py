"""The built-in embedders and reranker, and the choice among them."""
