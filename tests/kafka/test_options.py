"""Mistakes that are refused without a broker."""

import subprocess
import sys
from datetime import datetime

import pytest

import sp
from sp.errors import ConnectorError, PipelineError

pytestmark = pytest.mark.xdist_group("kafka")

both = pytest.mark.parametrize("connector", [sp.read.from_kafka, sp.write.to_kafka])


def run_with(connector, *arguments, **options):
    if connector is sp.write.to_kafka:
        return sp.run(sp.read.from_iterable([b"x"]) | connector(*arguments, **options))
    return sp.run(connector(*arguments, bounded=True, **options) | sp.write.to_variable("out"))


@both
@pytest.mark.parametrize(
    "option",
    ["isolation.level", "enable.auto.commit", "transactional.id", "topic.request.required.acks"],
)
def test_options_that_would_break_a_guarantee_are_refused(connector, option, nobody):
    with pytest.raises(PipelineError, match=f"'{option}' cannot be set"):
        connector("topic", nobody, options={option: "x"})


@both
def test_an_unknown_option_is_named(connector, client, nobody):
    with pytest.raises(PipelineError, match=r"linger\.mss"):
        run_with(connector, "topic", nobody, client=client, options={"linger.mss": 5})


@both
def test_a_secret_that_the_client_quotes_is_hidden(connector, client, nobody):
    options = {"sasl.password": "hunter2", "security.protocol": "hunter2"}
    with pytest.raises(PipelineError, match=r"\*\*\*.*security\.protocol") as error:
        run_with(connector, "topic", nobody, client=client, options=options)
    assert "hunter2" not in str(error.value)


@both
def test_a_url_is_refused_without_being_quoted(connector, nobody):
    with pytest.raises(PipelineError, match="host:port") as error:
        connector("topic", f"kafka://me:hunter2@{nobody}")
    assert "hunter2" not in str(error.value)


@both
def test_swapped_arguments_are_explained(connector, nobody):
    with pytest.raises(PipelineError, match="the topic comes first"):
        connector(nobody, "topic")


@pytest.mark.parametrize(
    ("connector", "options", "complaint"),
    [
        (sp.read.from_kafka, {"start": "latest"}, '"beginning", "end" or a datetime'),
        (sp.read.from_kafka, {"start": datetime(2024, 1, 1)}, "no time zone"),
        (sp.read.from_kafka, {"on_data_loss": True}, "one of 'stop', 'skip'"),
        (sp.read.from_kafka, {"schema": dict}, "needs a format"),
        (sp.read.from_kafka, {"format": "xml"}, "must be one of .'json', 'msgpack'"),
        (sp.read.from_kafka, {"format": "avro"}, '"avro" needs one'),
        (sp.read.from_kafka, {"group": ""}, "not empty"),
        (sp.read.from_kafka, {"client": "aiokafka"}, "'confluent-kafka', 'kafka-python'"),
        (sp.write.to_kafka, {"format": "xml"}, "must be one of .'json', 'msgpack'"),
        (sp.write.to_kafka, {"format": "avro"}, "those need it"),
        (sp.write.to_kafka, {"key": ["a", "b"]}, "a field's name or a function"),
        (sp.write.to_kafka, {"headers": "a"}, "a list of field names"),
    ],
)
def test_wrong_arguments_say_what_is_expected(connector, options, complaint, nobody):
    with pytest.raises(PipelineError, match=complaint):
        connector("topic", nobody, **options)


@both
def test_an_address_that_never_answers_is_named_on_a_first_start(connector, client, nobody):
    refused = {"confluent-kafka": "Connection refused", "kafka-python": "ECONNREFUSED"}[client]
    with pytest.raises(ConnectorError, match=f"{nobody}.*{refused}.*first start"):
        run_with(connector, "topic", nobody, client=client, connect_timeout="1s")


def test_describing_a_pipeline_loads_no_client(nobody):
    program = (
        f"import sp, sys; sp.read.from_kafka('a', '{nobody}') | sp.write.to_kafka('b', '{nobody}');"
        "assert not {'confluent_kafka', 'kafka'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
