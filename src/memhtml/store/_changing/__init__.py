"""The operations that change records: each is planned at the tip, and then landed."""
