"""The server's API, through the official `openai` client and with real models."""

import datetime
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import hub_model, oracle, trivet_json
from served import SMOLLM, TOOL_TEMPLATE, assert_error, endless_model, scripted_model, serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

numpy = oracle("numpy")
openai = oracle("openai")
pydantic = oracle("pydantic")
jsonschema = oracle("jsonschema")

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CHAT = "/v1/chat/completions"

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}},
    "required": ["city"],
}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
CLOCK = {"type": "function", "function": {"name": "clock", "description": "The time"}}


def user(text):
    return [{"role": "user", "content": text}]


def call_of(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": "call_1", "type": "function", "function": function}


def calls_in(message):
    return [
        (call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls
    ]


@pytest.fixture(scope="module")
def folder():
    return hub_model(SMOLLM)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return oracle("transformers").AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def encoders():
    patterns = ["*.json", "model.safetensors", "1_Pooling/*"]
    return [hub_model(name, patterns, ignored="o*/*") for name in (EMBEDDER, RERANKER)]


@pytest.fixture(scope="module")
def server(folder, encoders):
    with serving(folder, *encoders, "--quant", "q8_0", "-c", 1024) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return server.client()


@pytest.fixture(scope="module")
def tool_client(folder, tmp_path_factory):
    template = tmp_path_factory.mktemp("template") / "tools.jinja"
    template.write_text(TOOL_TEMPLATE)
    with serving(folder, "--quant", "q8_0", "--template", template) as running:
        yield running.client()


def chat(client, messages, model=SMOLLM, **options):
    options = {"temperature": 0, "max_tokens": 12} | options
    return client.chat.completions.create(model=model, messages=messages, **options)


def chat_both_ways(client, messages, model=SMOLLM, **options):
    """The first choice, which the client must also be able to put together from a stream."""
    whole = chat(client, messages, model, **options).choices[0]
    state = oracle("openai.lib.streaming.chat").ChatCompletionStreamState()
    for chunk in chat(client, messages, model, stream=True, **options):
        state.handle_chunk(chunk)

    def essence(choice):
        message = choice.message
        calls = [(c.function.name, c.function.arguments) for c in message.tool_calls or []]
        thought = getattr(message, "reasoning_content", None)
        return message.role, message.content or "", thought, calls, choice.finish_reason

    assert essence(state.current_completion_snapshot.choices[0]) == essence(whole)
    return whole


def complete(client, prompt, **options):
    options = {"temperature": 0, "max_tokens": 6} | options
    return client.completions.create(model=SMOLLM, prompt=prompt, **options)


def test_models_are_listed_and_no_path_names_one(client, server, folder):
    assert [model.id for model in client.models.list()] == [SMOLLM, EMBEDDER, RERANKER]
    assert client.models.retrieve(SMOLLM).context_length == 1024
    for name in ["gpt-4o", folder / "config.json", folder.parent, "some/other"]:
        with pytest.raises(openai.NotFoundError, match="is not served here"):
            chat(client, user("Hi"), str(name))
    assert_error(server.call("/v1/models/other"), 404, "model")
    assert_error(server.call("/v1/embeddings", {"model": SMOLLM, "input": "a"}), 400, "model")


def test_a_chat_gets_the_text_that_generate_gives(client, folder):
    question = "Name three colors."
    expected = trivet_json("generate", folder, "--quant", "q8_0", "-p", question, "-n", 12)
    answer = chat(client, user(question))
    assert answer.choices[0].message.content == expected["text"]
    assert answer.choices[0].finish_reason == expected["finish_reason"]
    assert answer.usage.prompt_tokens == len(expected["prompt_tokens"])
    assert answer.usage.completion_tokens == len(expected["tokens"])

    *chunks, last = chat(
        client, user(question), stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected["text"]
    assert len(chunks) > 3 and {chunk.id for chunk in chunks} == {last.id} and not last.choices
    assert last.usage.total_tokens == answer.usage.total_tokens
    assert last.usage.prompt_tokens_details.cached_tokens == answer.usage.prompt_tokens - 1


def test_parts_and_the_developer_role_make_the_same_prompt(client):
    parts = [{"type": "text", "text": text} for text in ("Name", "a fruit.")]
    plain = chat(client, [{"role": "system", "content": "Be brief."}, *user("Name\na fruit.")])
    other = chat(
        client,
        [{"role": "developer", "content": "Be brief."}, *user(parts)],
        max_tokens=None,
        max_completion_tokens=2,
    )
    assert other.usage.prompt_tokens_details.cached_tokens == plain.usage.prompt_tokens - 1
    assert other.usage.prompt_tokens == plain.usage.prompt_tokens
    assert other.usage.completion_tokens == 2 and other.choices[0].finish_reason == "length"


def test_a_later_turn_reuses_the_earlier_ones(client):
    first = chat(client, user("What is the capital of Peru?"), max_tokens=30)
    history = [*user("What is the capital of Peru?"), first.choices[0].message, *user("Thanks!")]
    reused = chat(client, history, max_tokens=1).usage.prompt_tokens_details.cached_tokens
    assert reused >= first.usage.total_tokens - 1


def test_seeds_repeat_and_choices_differ(client):
    def texts(**options):
        answer = chat(client, user("Invent a word."), n=3, temperature=1.5, max_tokens=6, **options)
        assert [choice.index for choice in answer.choices] == [0, 1, 2]
        return [choice.message.content for choice in answer.choices]

    first = texts(seed=-7)
    assert len(set(first)) == 3 and first == texts(seed=-7) and first != texts()
    assert len(set(texts(extra_body={"top_k": 1}) + texts(extra_body={"min_p": 1}))) == 1


def test_stop_strings_biases_and_penalties_act(client, tokenizer):
    assert complete(client, "1, 2, 3,").choices[0].text == " 4, 5,"
    stopped = complete(client, "1, 2, 3,", stop=[", 5", "x"]).choices[0]
    assert (stopped.text, stopped.finish_reason) == (" 4", "stop")

    (cat,) = tokenizer.encode(" cat")
    assert complete(client, "1, 2, 3,", logit_bias={cat: 100}).choices[0].text == " cat" * 6
    assert (
        "4"
        not in complete(client, "1, 2, 3,", logit_bias={tokenizer.vocab["4"]: -100}).choices[0].text
    )

    # With two tokens far ahead of the rest, a penalty makes them take turns.
    (dog,) = tokenizer.encode(" dog")
    options = {"logit_bias": {cat: 100, dog: 100}, "max_tokens": 8}
    plain = complete(client, " cat" * 4, frequency_penalty=-2, **options).choices[0].text
    varied = complete(client, " cat" * 4, frequency_penalty=2, **options).choices[0].text
    assert plain == " cat" * 8 and " dog" in varied


def test_prompts_are_strings_or_tokens_and_can_be_echoed(client, tokenizer):
    prompts = ["The capital of France is", "One, two,"]
    alone = [complete(client, prompt).choices[0].text for prompt in prompts]
    for given in (prompts, [tokenizer.encode(prompt) for prompt in prompts]):
        choices = complete(client, given, n=2, echo=True).choices
        assert [choice.text for choice in choices] == [
            prompts[i // 2] + alone[i // 2] for i in range(4)
        ]
    assert complete(client, tokenizer.encode(prompts[0])).choices[0].text == alone[0]


def test_a_prompt_is_scored_as_transformers_scores_it(tmp_path):
    torch = oracle("torch")
    model = oracle("transformers").AutoModelForCausalLM.from_pretrained(endless_model(tmp_path))
    ids = list(range(40, 80))
    with torch.no_grad():
        rows = model(torch.tensor([ids])).logits[0, :-1].log_softmax(-1)
    with serving(tmp_path, "-t", 1, "--quant", "f32", "--kv", "f32") as running:
        body = {"prompt": ids, "echo": True, "logprobs": 1, "max_tokens": 0}
        found = running.call("/v1/completions", body).json["choices"][0]["logprobs"]

    expected = [row[token].item() for row, token in zip(rows, ids[1:], strict=True)]
    assert found["token_logprobs"] == pytest.approx([None, *expected], abs=1e-3)
    best = [max(top.values()) for top in found["top_logprobs"][1:]]
    assert best == pytest.approx(rows.amax(-1).tolist(), abs=1e-3)


def test_a_chat_s_log_probabilities_spell_its_text(client):
    choice = chat(client, user("Hi"), logprobs=True, top_logprobs=2, max_tokens=3).choices[0]
    entries = choice.logprobs.content
    assert bytes(sum((entry.bytes for entry in entries), [])).decode() == choice.message.content
    for entry in entries:
        first, second = entry.top_logprobs
        assert (first.token, first.logprob) == (entry.token, entry.logprob)
        assert second.logprob <= first.logprob <= 0


@pytest.mark.full
def test_log_probabilities_are_those_of_transformers(folder, tokenizer):
    torch = oracle("torch")
    model = oracle("transformers").AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    text = "Zoë counted: " + ", ".join(map(str, range(14))) + ","
    with serving(folder, "--quant", "f32", "--kv", "f32") as running:
        body = {"prompt": text, "echo": True, "logprobs": 2, "max_tokens": 2, "temperature": 0}
        choice = running.call("/v1/completions", body).json["choices"][0]
        answer = chat(running.client(), user("Hi"), logprobs=True, top_logprobs=3, max_tokens=3)

    def scores(ids):
        with torch.no_grad():
            return model(torch.tensor([ids])).logits[0].log_softmax(-1)

    ids = tokenizer.encode(choice["text"])
    expected, found = scores(ids), choice["logprobs"]
    assert len(ids) > 34 and found["token_logprobs"][0] is None
    assert found["token_logprobs"][1:] == pytest.approx(
        [expected[i, token].item() for i, token in enumerate(ids[1:])], abs=1e-3
    )
    for row, top in zip(expected, found["top_logprobs"][1:], strict=False):
        assert sorted(top.values())[:-3:-1] == pytest.approx(row.topk(2).values.tolist(), abs=1e-3)
    assert [choice["text"][at] for at in found["text_offset"][-9:]] == [
        t[0] for t in found["tokens"][-9:]
    ]

    ids = tokenizer.apply_chat_template(user("Hi"), add_generation_prompt=True, return_dict=False)
    entries = answer.choices[0].logprobs.content
    best = scores(ids)[-1].topk(3)
    assert bytes(sum((e.bytes for e in entries), [])).decode() == answer.choices[0].message.content
    assert [top.token for top in entries[0].top_logprobs] == [
        tokenizer.decode(i) for i in best.indices
    ]
    assert [top.logprob for top in entries[0].top_logprobs] == pytest.approx(
        best.values.tolist(), abs=1e-3
    )


def test_structured_output_fits_its_schema(client):
    class Place(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=12)
        is_capital: bool
        stars: int = pydantic.Field(ge=3, le=5)
        code: str = pydantic.Field(pattern="^[A-Z]{3}$")
        visited: datetime.date

    class Trip(pydantic.BaseModel):
        goal: Place

    question = user("Describe Paris in JSON.")
    answer = client.chat.completions.parse(
        model=SMOLLM, messages=question, response_format=Trip, seed=1
    )
    assert isinstance(answer.choices[0].message.parsed.goal, Place)

    question = user('Repeat this JSON: {"a": 1}')
    choice = chat_both_ways(
        client, question, response_format={"type": "json_object"}, max_tokens=40
    )
    assert isinstance(json.loads(choice.message.content), dict)


@pytest.mark.parametrize("which", ["client", "tool_client"])
def test_a_forced_call_fits_its_tool(request, which):
    client = request.getfixturevalue(which)
    options = {"tools": [CLOCK, WEATHER], "max_tokens": 60}
    named = {"type": "function", "function": {"name": "weather"}}
    choice = chat_both_ways(client, user("Weather in Oslo?"), tool_choice=named, **options)
    ((name, arguments),) = calls_in(choice.message)
    assert (name, choice.finish_reason, choice.message.content) == ("weather", "tool_calls", None)
    jsonschema.validate(arguments, CITY)

    choice = chat(client, user("Weather in Oslo?"), tool_choice="required", **options).choices[0]
    assert calls_in(choice.message)[0][0] in ("clock", "weather") and not choice.message.content

    result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "Rain"}
    history = [*user("Weather in Oslo?"), choice.message, result]
    last = chat(client, history, tools=[WEATHER], tool_choice="none").choices[0].message
    assert last.content and not last.tool_calls


def test_with_a_format_and_tools_an_answer_is_json_or_calls(tool_client, tokenizer):
    text = {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": {"const": ["<tool_call>"]}},
    }
    options = {"tools": [CLOCK], "response_format": text, "max_tokens": 30}
    square, angle = tokenizer.vocab["["], tokenizer.vocab["<"]

    choice = chat_both_ways(tool_client, user("Time?"), logit_bias={square: 100}, **options)
    assert (choice.message.content, choice.message.tool_calls) == ('["<tool_call>"]', None)

    choice = chat_both_ways(tool_client, user("Time?"), logit_bias={angle: 100}, **options)
    assert (calls_in(choice.message), choice.message.content) == ([("clock", {})], None)


def test_references_hold_in_a_tool_and_only_a_strict_one_is_refused_a_keyword(tool_client):
    unit = {"oneOf": [{"const": "C"}, {"const": "F"}], "x-order": 1}
    parameters = {"properties": {"unit": {"$ref": "#/$defs/unit"}}, "required": ["unit"]}
    function = {"name": "convert", "parameters": parameters | {"$defs": {"unit": unit}}}
    only = {"mode": "required", "tools": [{"type": "function", "function": {"name": "convert"}}]}

    def ask(**more):
        tools = [CLOCK, {"type": "function", "function": function | more}]
        choice = {"type": "allowed_tools", "allowed_tools": only}
        return chat(tool_client, user("Go."), tools=tools, tool_choice=choice, max_tokens=40)

    assert calls_in(ask().choices[0].message)[0] in [("convert", {"unit": u}) for u in "CF"]
    with pytest.raises(openai.BadRequestError, match="tools: .*'oneOf'"):
        ask(strict=True)


@pytest.mark.full
def test_a_real_model_calls_tools_of_its_own_accord(tool_client):
    """So small a model has to be shown how, by the turns before."""
    history = []
    for cities in [("Rome", "Lima"), ("Cairo", "Bern")]:
        history += user("Weather in {} and {}?".format(*cities))
        history += [
            {"role": "assistant", "tool_calls": [call_of("weather", city=c) for c in cities]}
        ]
    history += user("Weather in Oslo and Paris?")

    expected = [("weather", {"city": "Oslo"}), ("weather", {"city": "Paris"})]
    options = {"tools": [WEATHER], "max_tokens": 80}
    message = chat_both_ways(tool_client, history, **options).message
    assert calls_in(message) == expected and len({call.id for call in message.tool_calls}) == 2
    single = chat(tool_client, history, parallel_tool_calls=False, **options).choices[0]
    assert (calls_in(single.message), single.finish_reason) == (expected[:1], "tool_calls")


def test_tool_history_reaches_the_template_as_transformers_passes_it(tool_client, tokenizer):
    call = call_of("weather", city="Zürich")
    history = [*user("Hi"), {"role": "assistant", "content": "", "tool_calls": [call]}]
    history += [{"role": "tool", "tool_call_id": "call_1", "content": "Snow"}]
    chat(tool_client, history, tools=[WEATHER], max_tokens=1)

    call["function"]["arguments"] = {"city": "Zürich"}
    options = {"chat_template": TOOL_TEMPLATE, "add_generation_prompt": True, "return_dict": False}
    ids = tokenizer.apply_chat_template(history, tools=[WEATHER], **options)
    usage = complete(tool_client, ids, max_tokens=0).usage
    assert (usage.prompt_tokens_details.cached_tokens, usage.completion_tokens) == (len(ids) - 1, 0)


@pytest.mark.parametrize("control_tokens", [(), ("<think>", "</think>", "<tool_call>")])
def test_reasoning_content_and_calls_are_told_apart(tmp_path, control_tokens):
    pieces = ["<think>", "\nLet me ", "see.\n", "</think>", "\n\nOne moment.\n", "<tool_call>"]
    pieces += ['\n{"name": "wea', 'ther", "arguments": {"ci', 'ty": "Os', 'lo"}}\n</tool']
    pieces += ['_call>\n<tool_call>\n{"name": "clock", "argu', 'ments": {}}\n</tool_call>']
    with serving(scripted_model(tmp_path, pieces, control_tokens), "--alias", "m") as running:
        client = running.client()
        choice = chat_both_ways(client, user("?"), "m", tools=[WEATHER, CLOCK], max_tokens=20)
        assert (choice.message.reasoning_content, choice.message.content) == (
            "Let me see.",
            "One moment.",
        )
        assert calls_in(choice.message) == [("weather", {"city": "Oslo"}), ("clock", {})]

        chunks = chat(client, user("?"), "m", tools=[WEATHER], max_tokens=9, stream=True)
        deltas = [chunk.choices[0] for chunk in chunks]
        sent = [d.delta.tool_calls[0].function.arguments for d in deltas if d.delta.tool_calls]
        assert (sent, deltas[-1].finish_reason) == (['{"ci', 'ty": "Os'], "length")


def test_a_template_may_open_the_reasoning_itself(tool_client):
    options = {"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}, "max_tokens": 3}
    answer = chat(tool_client, user("Why?"), **options)
    assert answer.choices[0].message.reasoning_content and not answer.choices[0].message.content
    assert answer.usage.completion_tokens_details.reasoning_tokens == 3
    assert (
        chat(tool_client, user("Why?"), reasoning_effort="low").choices[0].message.reasoning_content
    )

    json_first = chat(tool_client, user("Why?"), response_format={"type": "json_object"}, **options)
    assert json_first.choices[0].message.content.startswith("{")


def test_eight_concurrent_requests_get_the_texts_that_they_get_alone(server, folder):
    topics = [
        "rain",
        "a fox",
        "the moon",
        "tea",
        "old ships",
        "sleep",
        "a long war in Spain",
        "zero",
    ]

    def ask(client, topic):
        return (
            chat(client, user(f"Tell me about {topic}."), max_tokens=20).choices[0].message.content
        )

    with serving(folder, "--quant", "q8_0", "--parallel", 1, "--prefix-cache", 0) as lone:
        alone = [ask(lone.client(), topic) for topic in topics]

    steps = server.metric("trivet_steps_total")
    clients = [server.client() for _ in topics]
    with ThreadPoolExecutor(len(topics)) as pool:
        assert list(pool.map(ask, clients, topics)) == alone
    assert len(set(alone)) == 8 and server.metric("trivet_steps_total") - steps < 8 * 20 / 2


def test_embeddings_are_those_of_the_embed_command(client, server, encoders):
    texts = ["A cat sat.", "Zürich liegt am See.", *(f"Line {i}" for i in range(40))]
    expected = trivet_json("embed", encoders[0], stdin="\n".join(texts))
    for options in [{}, {"encoding_format": "float"}]:
        lenient = client.with_options(_extra_kwargs={"_strict_response_validation": False})
        answer = lenient.embeddings.create(model=EMBEDDER, input=texts, **options)
        found = numpy.float32([item.embedding for item in answer.data])
        assert (found == numpy.float32(expected["embeddings"])).all()
        assert [item.index for item in answer.data] == list(range(len(texts)))
        assert answer.usage.prompt_tokens == sum(expected["token_counts"])

    short = client.embeddings.create(
        model=EMBEDDER, input=texts[0], dimensions=8, encoding_format="float"
    )
    assert short.data[0].embedding == pytest.approx(
        found[0, :8] / numpy.linalg.norm(found[0, :8]), abs=1e-6
    )

    long = {"input": ["a", "word " * 300]}
    assert_error(server.call("/v1/embeddings", long), 400, "input", "text 1 has 302 tokens")
    assert (
        server.call("/v1/embeddings", long | {"truncate": True}).json["usage"]["prompt_tokens"]
        == 3 + 256
    )


def test_reranking_puts_the_best_first(server, encoders):
    query = "What is the capital of Norway?"
    documents = ["Cats purr.", "Oslo is the capital of Norway.", "Norway has fjords."]
    scores = trivet_json("rerank", encoders[1], "-q", query, stdin="\n".join(documents))["scores"]
    body = {
        "model": RERANKER,
        "query": query,
        "documents": [{"text": documents[0]}, *documents[1:]],
    }
    assert server.call("/v1/rerank", body | {"top_n": 2, "return_documents": True}).json[
        "results"
    ] == [
        {"index": i, "relevance_score": scores[i], "document": {"text": documents[i]}}
        for i in (1, 2)
    ]


def test_a_wrong_parameter_is_named(server):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
    pattern = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"pattern": "(?=a)"}}}
    unmet = {"type": "function", "function": {"name": "f", "parameters": {"$ref": "#/none"}}}
    chats = [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": user("word " * 2000)}, "messages"),
        ({"messages": ["Hi"]}, "messages[0]"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages[0].role"),
        ({"messages": user(None)}, "messages[0].content"),
        ({"messages": user([image])}, "messages[0].content[0].type"),
        ({"temperature": "1"}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"n": 129}, "n"),
        ({"seed": 0.5}, "seed"),
        ({"stop": ["a", ""]}, "stop[1]"),
        ({"logit_bias": {"49152": 1}}, "logit_bias"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"audio": {}}, "audio"),
        ({"functions": []}, "functions"),
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"modalities": ["audio"]}, "modalities[0]"),
        ({"store": True}, "store"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"response_format": pattern, "stream": True}, "response_format"),
        ({"response_format": pattern, "tools": [CLOCK]}, "response_format"),
        ({"response_format": {"type": "json_object"}, "tools": [unmet]}, "tools"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [CLOCK], "tool_choice": WEATHER}, "tool_choice"),
    ]
    for changes, parameter in chats:
        assert_error(server.call(CHAT, {"messages": user("Hi")} | changes), 400, parameter)

    for path, body, parameter in [
        ("completions", {"prompt": ""}, "prompt"),
        ("completions", {"prompt": [[1], [49152]]}, "prompt[1][0]"),
        ("completions", {"prompt": "a", "best_of": 2}, "best_of"),
        ("completions", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("embeddings", {"input": [[1, 2]]}, "input"),
        ("embeddings", {"input": ["a"] * 2049}, "input"),
        ("embeddings", {"input": "a", "dimensions": 385}, "dimensions"),
        ("rerank", {"documents": ["a"]}, "query"),
    ]:
        assert_error(server.call(f"/v1/{path}", body), 400, parameter)

    response = server.call("/v1/completions", {"prompt": " a" * 1025})
    assert_error(
        response, 400, "prompt", "has 1025 tokens, and the model's maximum context length is 1024"
    )
    assert server.call(CHAT, {"messages": user("Hi"), "max_tokens": 1, "audio": None}).status == 200
