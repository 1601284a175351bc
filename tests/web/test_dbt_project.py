from tests.dbt.helpers import Builder, check, execute, orders


def test_lineage_comes_from_the_project(tmp_path, visit):
    project = Builder(tmp_path)
    project.model("revenue", [project.model("orders", [project.source("orders")])])
    names = ("raw.orders", "orders", "revenue")
    execute(project.save(), *(f"CREATE TABLE {n} AS {orders(days=2, rows=5)}" for n in names))
    check(tmp_path, store=".tidegauge")
    client = visit()

    def lineage(table):
        sides = client.get(f"/api/tables/{table['id']}").json()["lineage"]
        return [[node["name"] for node in sides[side]] for side in ("upstream", "downstream")]

    assert {table["name"]: lineage(table) for table in client.get("/api/tables").json()} == {
        "raw.orders": [[], ["orders"]],
        "orders": [["raw.orders"], ["revenue"]],
        "revenue": [["orders"], []],
    }
