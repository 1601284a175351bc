"""An Airflow 3 DAG that publishes only what passed. Workers need `tidegauge` on their PATH."""

from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("orders", schedule="0 7 * * *", catchup=False, max_active_runs=1):
    load = BashOperator(task_id="load", bash_command="echo Load the tables here.")
    check = BashOperator(
        task_id="check",
        bash_command="tidegauge monitor --fail-on fail",
        cwd=str(Path(__file__).parent),  # Where tidegauge.yml is.
    )
    publish = BashOperator(task_id="publish", bash_command="echo Publish the tables here.")
    load >> check >> publish
