"""What people have said about incidents."""

from sqlalchemy import Connection

from tidegauge.measure.memory import Lesson


def lessons(connection: Connection, table_id: int) -> list[Lesson]:
    return []
