"""The operations that create a store and look after it."""
