"""Register memhtml in the settings of agents' clients, and answer their hooks."""
