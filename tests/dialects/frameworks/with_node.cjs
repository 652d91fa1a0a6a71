// The Vercel AI SDK, and Anthropic's and Ollama's own clients. It prints what each of them got.
const { createOpenAI } = require("@ai-sdk/openai");
const { Anthropic } = require("@anthropic-ai/sdk");
const ai = require("ai");
const { Ollama } = require("ollama");
const { z } = require("zod");

const { URL: url, KEY: key } = process.env;
const Place = z.object({ city: z.string() });
const schema = z.toJSONSchema(Place);
const question = { role: "user", content: "What is the weather in Rome?" };
const weather = ({ city }) => `20 °C in ${city}`;

async function vercel() {
  const model = createOpenAI({ baseURL: `${url}/v1`, apiKey: key })("reame");
  const tools = { weather: ai.tool({ inputSchema: Place, execute: weather }) };
  const run = ai.streamText({ model, tools, messages: [question], stopWhen: ai.stepCountIs(2) });
  // It sends the earlier answers back as references to their items.
  const messages = [question, ...(await run.response).messages, { role: "user", content: "Where?" }];
  const place = await ai.generateText({ model, messages, output: ai.Output.object({ schema: Place }) });
  return [await run.text, place.output.city];
}

async function anthropic() {
  const client = new Anthropic({ baseURL: url, apiKey: key });
  const request = { model: "reame", max_tokens: 200, messages: [question] };
  const tools = [{ name: "weather", input_schema: schema }];
  const { content } = await client.messages.stream({ ...request, tools }).finalMessage();
  const call = content.at(-1);
  const result = { type: "tool_result", tool_use_id: call.id, content: weather(call.input) };
  const messages = [question, { role: "assistant", content }, { role: "user", content: [result] }];
  const answer = await client.messages.create({ ...request, tools, messages });
  const format = { type: "json_schema", schema };
  const place = await client.messages.create({ ...request, output_config: { format } });
  return [answer.content[0].text, JSON.parse(place.content[0].text).city];
}

async function ollama() {
  const client = new Ollama({ host: url, headers: { Authorization: `Bearer ${key}` } });
  const tools = [{ type: "function", function: { name: "weather", parameters: schema } }];
  const { message } = await client.chat({ model: "reame", messages: [question], tools });
  const result = { role: "tool", content: weather(message.tool_calls[0].function.arguments) };
  const messages = [question, message, result];
  let text = "";
  for await (const part of await client.chat({ model: "reame", messages, tools, stream: true })) {
    text += part.message.content;
  }
  const place = await client.generate({ model: "reame", prompt: "Where?", format: schema });
  return [text, JSON.parse(place.response).city];
}

async function main() {
  const results = { vercel: await vercel(), anthropic: await anthropic(), ollama: await ollama() };
  console.log(JSON.stringify(results));
}

main();
