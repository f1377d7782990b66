"""A team's store beside a personal one: the project's file, joining and leaving, and sharing records."""
