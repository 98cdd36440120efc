const form = document.querySelector("form");
const statusElement = document.getElementById("status");
const errorElement = document.getElementById("error");
const outputElement = document.getElementById("output");
const initialStatus = statusElement.textContent;
let controller = new AbortController();

// Keeps each number's source text, because a double can't hold every integer or decimal.
function parseJson(text) {
  return JSON.parse(text, (key, value, context) =>
    typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value,
  );
}

function readField(field) {
  if (!("json" in field.dataset)) return field.value;
  try {
    return parseJson(field.value);
  } catch (error) {
    throw new Error(`${field.labels[0].textContent} is not valid JSON: ${error.message}`);
  }
}

function readInput() {
  const fields = [...form.querySelectorAll("textarea")];
  if (!("key" in fields[0].dataset)) return readField(fields[0]);
  const filledFields = fields.filter((field) => field.required || field.value.trim());
  return Object.fromEntries(filledFields.map((field) => [field.dataset.key, readField(field)]));
}

function showOutput(value) {
  outputElement.textContent = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  outputElement.hidden = false;
}

function clearOutput(status) {
  controller.abort();
  statusElement.textContent = status;
  for (const element of [errorElement, outputElement]) {
    element.textContent = "";
    element.hidden = true;
  }
}

async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pendingLine = "";
  let event = {};
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = pendingLine + lines[0];
    pendingLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event:")) {
        event.name = line.slice("event:".length).trim();
      } else if (line.startsWith("data:")) {
        event.data = line.slice("data:".length);
      } else if (!line.trim()) {
        yield event;
        event = {};
      }
    }
  }
}

async function readErrorMessage(response) {
  const body = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  return body.detail ?? `The server answered ${response.status} ${response.statusText}.`;
}

// Shows each snapshot as it arrives, and returns the last.
async function streamOutput(input, signal) {
  // Unlike a relative URL, this one drops any password in the address bar, which fetch would refuse.
  const url = new URL("../stream_log", location.origin + location.pathname);
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify({ input }), signal });
  if (!response.ok) throw new Error(await readErrorMessage(response));
  let output;
  for await (const event of readEvents(response)) {
    signal.throwIfAborted();
    if (event.name === "end") return output;
    if (event.name === "error") {
      const failure = parseJson(event.data);
      if (failure.partial) showOutput(failure.partial);
      throw new Error(failure.message);
    }
    if (event.name !== "data") continue;
    const patch = parseJson(event.data).ops.find((operation) => operation.path === "/final_output");
    if (patch) {
      output = patch.value;
      showOutput(output);
    }
  }
  throw new Error("The connection closed before the output was complete. Try again.");
}

function describeOutput(output) {
  if (output?.pending_calls?.length) return "Paused: its pending calls need a decision.";
  return output?.complete === false ? "Incomplete: see its problems." : "Finished.";
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearOutput("Running…");
  controller = new AbortController();
  const { signal } = controller;
  try {
    const output = await streamOutput(readInput(), signal);
    statusElement.textContent = describeOutput(output);
  } catch (error) {
    if (signal.aborted) return;
    statusElement.textContent = outputElement.hidden ? "Failed." : "Failed. The output below is partial.";
    errorElement.textContent =
      error instanceof TypeError ? `The request failed (${error.message}). Check the server.` : error.message;
    errorElement.hidden = false;
  }
});

form.addEventListener("reset", () => clearOutput(initialStatus));

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
