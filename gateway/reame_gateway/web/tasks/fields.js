// A task's fields, and their values and inputs as text.

export const taskPath = (name) => `v1/tasks/${encodeURIComponent(name)}`;

export function fieldsOf({ schema, report }) {
  return report.fields.map(({ name, method }) => {
    // A dot parts a nested field's name, but a column's own name may have one too.
    const path = Object.hasOwn(schema.properties ?? {}, name) ? [name] : name.split(".");
    const own = path.reduce((parent, key) => parent?.properties?.[key], schema) ?? {};
    const label = own.items ?? own;
    const takesNewLabels = !label.enum && [label.type].flat().some((type) => ["string", "integer", "number"].includes(type));
    return { name, path, isList: method === "tags", takesNewLabels };
  });
}

export const valueAt = (output, { path }) => path.reduce((parent, key) => parent?.[key], output);

// `values` is a Map by field. A field that it lacks stays unknown.
export function outputOf(values) {
  const output = Object.create(null);
  for (const [{ path }, value] of values) {
    const parent = path.slice(0, -1).reduce((outer, key) => (outer[key] ??= Object.create(null)), output);
    parent[path.at(-1)] = value ?? null;
  }
  return output;
}

export function valueText(value) {
  if (Array.isArray(value)) return value.map(valueText).join(", ") || "(none)";
  if (value === "" || value === null || value === undefined) return "(empty)";
  return typeof value === "string" ? value : JSON.stringify(value);
}

// As [column, text]. A plain text is one cell, in a column with no name.
export function cellsOf(input) {
  return typeof input === "string" ? [["", input]] : Object.entries(input).map(([column, cell]) => [column, valueText(cell)]);
}

export const inputKey = (input) => JSON.stringify(cellsOf(input).sort());
