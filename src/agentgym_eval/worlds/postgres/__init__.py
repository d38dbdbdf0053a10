"""A world in PostgreSQL. Only this package imports psycopg."""

from ...errors import needs_extra

with needs_extra("postgres"):
    from .clone import Activity, Clone
    from .journal import SchemaChanged
    from .server import Database
    from .source import Postgres
    from .world import PostgresWorld

__all__ = ["Activity", "Clone", "Database", "Postgres", "PostgresWorld", "SchemaChanged"]
