"""What only the embedded server can be asked to show: its queue, its versions, TLS and shutdown."""

import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

import serving
import zoo
from serving.client import ServerError
from serving.embedded.batcher import Batcher, Job
from serving.embedded.metrics import Metrics
from serving.embedded.rest_json import PredictBody
from serving.embedded.status import Refusal
from tests import toy
from tests.serving.test_end_to_end import rest

SOURCE, TARGET = toy.UNSEEN[0]


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("The condition never came true")


class Echo:
    """An export that answers once it is let through, and records its batches."""

    def __init__(self):
        self.batches, self.gate = [], threading.Event()

    def run(self, signature, inputs):
        self.gate.wait()
        self.batches.append(inputs["text"].tolist())
        return inputs


def test_the_queue_merges_refuses_and_skips_expired_requests():
    async def scenario():
        export, batcher = Echo(), Batcher(threads=1, batch_rows=3, queue_length=5, metrics=Metrics())
        texts = ["a"], ["b"], ["expired"], ["c", "d"], ["other"], ["e"], ["refused"]
        jobs = [Job(export, "x" if text == ["other"] else "y", {"text": np.array(text)}, len(text)) for text in texts]
        calls = [asyncio.create_task(batcher.run(job)) for job in jobs]
        await asyncio.sleep(0)
        calls[2].cancel()
        await asyncio.sleep(0)
        export.gate.set()
        return export.batches, await asyncio.gather(*calls, return_exceptions=True)

    batches, results = asyncio.run(scenario())
    assert batches == [["a"], ["b", "c", "d"], ["other"], ["e"]]
    assert results[3]["text"].tolist() == ["c", "d"]
    assert results[6].code == grpc.StatusCode.UNAVAILABLE


def test_versions_swap_under_load_and_a_broken_one_changes_nothing(repository, tmp_path):
    def publish(version, broken=False):
        draft = shutil.copytree(repository / "toy/1", tmp_path / "draft")
        if broken:
            (draft / "saved_model.pb").write_bytes(b"half written")
        draft.rename(repository / f"toy/{version}")

    def states():
        return {each["version"]: each["state"] for each in rest(server, "/v1/models/toy")[1]["model_version_status"]}

    def ask_until_done():
        with serving.Client("toy", server.address, retries=0) as client:
            return {client.translate(SOURCE) for _ in iter(lambda: done.wait(0.05), True)}

    done = threading.Event()
    with serving.Server(repository, port=0, rest_port=0) as server, ThreadPoolExecutor() as pool:
        answers = pool.submit(ask_until_done)
        try:
            publish(2, broken=True)
            eventually(lambda: states() == {"1": "AVAILABLE", "2": "END"})
            publish(3)
            eventually(lambda: states() == {"1": "END", "2": "END", "3": "AVAILABLE"})
            (repository / "models.config").write_text(
                'model_config_list { config { name: "toy" base_path: "/models/toy" model_platform: "tensorflow" '
                "model_version_policy { specific { versions: 1 versions: 3 } } "
                'version_labels { key: "stable" value: 1 } } }'
            )
            eventually(lambda: rest(server, "/v1/models/toy/labels/stable/metadata")[0] == 200)
            assert rest(server, "/v1/models/toy/labels/stable/metadata")[1]["model_spec"]["version"] == "1"
            assert serving.Client("toy", server.address, label="stable").translate(SOURCE) == TARGET
        finally:
            done.set()
        assert answers.result() == {TARGET}


def test_limits_are_refused_by_name(embedded):
    for body, message in (
        ({"instances": ["a" * 100_001]}, "limit is 100,000"),
        ({"instances": ["a"] * 33, "signature_name": "attention"}, "maximum input batch size 32"),
        ({"instances": ["a" * 90_000] * 200}, "16,777,216 bytes"),
    ):
        code, reply = rest(embedded, "/v1/models/toy:predict", body)
        assert code == 400
        assert message in reply["error"]


def test_it_is_healthy_and_listens_on_this_machine_alone(embedded):
    with grpc.insecure_channel(embedded.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service="PredictionService"))
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert embedded.address.startswith("127.0.0.1:")


JSON = st.recursive(
    st.one_of(st.none(), st.integers(), st.text(max_size=4)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "b64", "x"]), inner),
)


@given(st.sampled_from(["instances", "inputs"]), JSON)
def test_any_json_gives_a_vector_of_bytes_or_a_refusal(key, content):
    try:
        texts = PredictBody.parse(json.dumps({key: content}).encode()).inputs(["text"])["text"]
    except Refusal as refusal:
        assert refusal.http_status == 400
    else:
        assert texts.ndim == 1
        assert all(isinstance(text, bytes) for text in texts)


@given(st.lists(st.text(), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_texts_come_through_each_json_format_unchanged(texts, named, escaped):
    by_row, by_column = ([{"text": text} for text in texts], {"text": texts}) if named else (texts, texts)
    for request, key in (({"instances": by_row}, "predictions"), ({"inputs": by_column}, "outputs")):
        body = PredictBody.parse(json.dumps(request, ensure_ascii=escaped).encode())
        assert json.loads(body.reply(body.inputs(["text"]))) == {key: texts}


def test_a_port_in_use_and_an_empty_repository(export, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(zoo.ZooError, match="another --port"):
        serving.Server(export.parent.parent, port=taken.getsockname()[1], rest_port=0)
    with pytest.raises(zoo.ZooError, match="zoo export"):
        serving.Server(tmp_path, port=0, rest_port=0)


def test_tls(export, tmp_path, program):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-out", certificate, "-keyout", key], check=True)
    with serving.Server(export.parent.parent, port=0, rest_port=0, certificate=certificate, key=key) as server:
        assert serving.Client("toy", server.address, ca_certificate=certificate).translate(SOURCE) == TARGET
        status = [program("curl"), "-sS", "--cacert", certificate, f"https://{server.rest_address}/v1/models/toy"]
        assert b"AVAILABLE" in subprocess.check_output(status)
        for untrusting in ({}, {"tls": True}):
            with pytest.raises(ServerError, match="TLS"):
                serving.Client("toy", server.address, retries=0, **untrusting).translate(SOURCE)


def test_sigterm_lets_a_request_in_hand_finish(model_folder):
    command = toy.command("serve", model_folder, "--port=0", "--rest-port=0")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ThreadPoolExecutor() as pool:
        try:
            announced = next(line for line in process.stderr if line.startswith("Serving toy"))
            address, rest_address = re.findall(r"127\.0\.0\.1:\d+", announced)
            metrics = f"http://{rest_address}/monitoring/prometheus/metrics"
            paragraph = " ".join([SOURCE] * 2000).encode()
            answer = pool.submit(
                serving.Client("toy", address, retries=0)._call, "serving_default", {"text": [paragraph] * 3}
            )
            eventually(lambda: b"input_batch_size_count 1" in urllib.request.urlopen(metrics).read())
        finally:
            process.send_signal(signal.SIGTERM)
        assert answer.result()["text"][2].decode() == " ".join([TARGET] * 2000)
        assert process.wait() == 0
