"""The pages of ``memhtml serve web``. Only this package needs the ``web`` extra."""
