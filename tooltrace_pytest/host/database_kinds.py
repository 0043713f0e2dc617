"""The database servers that trials take turns at, and how a connection to each is known."""

from typing import NamedTuple


class Kind(NamedTuple):
    title: str
    ports: tuple[int, ...] = ()
    """The first is the default."""
    drivers: tuple[str, ...] = ()
    """Packages whose every connection, to whatever port, is to such a server."""
    sockets: tuple[str, ...] = ()
    """How the name of its Unix socket starts."""


KINDS = {
    "postgresql": Kind("PostgreSQL", (5432, 5433, 6432), ("asyncpg", "pg8000")),
    "mysql": Kind("MySQL", (3306,), ("pymysql", "aiomysql", "asyncmy", "mysql"), ("mysql", "mariadb")),
    "redis": Kind("Redis", (6379, 6380), ("redis", "valkey", "aioredis"), ("redis", "valkey")),
    "mongodb": Kind("MongoDB", (27017,), ("pymongo",), ("mongodb",)),
    "sqlserver": Kind("SQL Server", (1433,), ("pytds",)),
    "oracle": Kind("Oracle", (1521,), ("oracledb",)),
    "cassandra": Kind("Cassandra", (9042,), ("cassandra",)),
    "neo4j": Kind("Neo4j", (7687,), ("neo4j",)),
    "memcached": Kind("Memcached", (11211,), ("pymemcache",), ("memcached",)),
    "elasticsearch": Kind("Elasticsearch", (9200,)),
    "qdrant": Kind("Qdrant", (6333,)),
    "odbc": Kind("ODBC"),
}
