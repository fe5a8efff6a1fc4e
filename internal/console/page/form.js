// Forms from JSON Schema. A field is {node, read}; read returns undefined for a
// value that was left out, and throws for one that is not JSON. What has no
// control of its own is typed as JSON, and the server has the last word on validity.
import {button, h, isObject, list, text} from './dom.js';
import {parse} from './api.js';

const maxDepth = 4, maxFields = 400;

// form returns the field for an object's schema. With prefill, defaults are
// values; without, they are hints, and the server applies them.
export function form(root, prefill) {
  const field = objectField(resolve(root, root), {root, prefill, depth: 0, required: true, enforce: true, budget: {left: maxFields}});
  return {node: field.node, read: () => field.read() ?? {}};
}

// resolve follows local references, merges allOf and unwraps "this or null".
function resolve(schema, root, hops = {left: 32}) {
  if (!isObject(schema) || hops.left-- <= 0) return {};
  const {$ref, allOf, ...own} = schema;
  const parts = [...list(allOf)];
  if (typeof $ref === 'string' && $ref.startsWith('#')) {
    parts.push($ref.split('/').slice(1).reduce((at, key) => at?.[key.replaceAll('~1', '/').replaceAll('~0', '~')], root));
  }
  const options = list(own.anyOf).filter(s => s?.type !== 'null');
  if (options.length === 1) {
    parts.push(options[0]);
    delete own.anyOf;
  }
  return [...parts.map(part => resolve(part, root, hops)), own].reduce((a, b) => ({
    ...a, ...b,
    properties: a.properties || b.properties ? {...a.properties, ...b.properties} : undefined,
    required: [...list(a.required), ...list(b.required)],
  }));
}

function choicesOf(schema) {
  if (list(schema.enum).length) return schema.enum.map((value, i) => ({value, label: list(schema.enumNames)[i] ?? value}));
  if ('const' in schema) return [{value: schema.const, label: schema.const}];
  const options = list(schema.oneOf ?? schema.anyOf);
  return options.length && options.every(o => isObject(o) && 'const' in o) ? options.map(o => ({value: o.const, label: o.title ?? o.const})) : null;
}

function typeOf(schema) {
  const types = [schema.type ?? (schema.properties && 'object')].flat().filter(t => t && t !== 'null');
  return types.length === 1 ? text(types[0]) : 'JSON';
}

function fieldFor(schema, at) {
  const type = typeOf(schema), choices = choicesOf(schema);
  if (choices) return selectField(schema, choices, at);
  if (type === 'boolean') return selectField(schema, [{value: true, label: 'Yes'}, {value: false, label: 'No'}], at);
  if (type === 'string') return stringField(schema, at);
  if (type === 'integer' || type === 'number') return numberField(schema, type, at);
  if (at.depth < maxDepth && at.budget.left > 0) {
    if (type === 'object' && isObject(schema.properties)) return objectField(schema, at);
    if (type === 'array' && isObject(schema.items)) return arrayField(schema, at);
  }
  return jsonField(schema, at);
}

function control(selector, schema, at, properties) {
  const initial = schema.default === undefined || schema.default === null ? '' : text(schema.default);
  return h(selector, {required: at.required && at.enforce, name: at.name, ariaLabel: at.name, spellcheck: false, ...properties, [at.prefill ? 'value' : 'placeholder']: initial});
}

function stringField(schema, at) {
  const type = new Map([['email', 'email'], ['uri', 'url'], ['date', 'date']]).get(schema.format);
  const node = type ? control('input', schema, at, {type}) : control('textarea', schema, at, {rows: 1});
  if (schema.format === 'date-time') node.placeholder ||= '2026-07-28T09:30:00Z';
  if (Number.isInteger(schema.minLength) && schema.minLength > 0) node.minLength = Math.min(schema.minLength, 2 ** 30);
  return {node, read: () => (node.value === '' ? undefined : node.value)};
}

function numberField(schema, type, at) {
  const node = control('input', schema, at, {type: 'number', step: type === 'integer' ? '1' : 'any', min: text(schema.minimum), max: text(schema.maximum)});
  return {node, read: () => (node.value === '' ? undefined : /^-?[1-9]\d*$/.test(node.value) ? parse(node.value) : node.valueAsNumber)};
}

export function readJSON(json, what) {
  try {
    return parse(json);
  } catch (error) {
    throw new Error(`${what}: ${error.message}`);
  }
}

function jsonField(schema, at) {
  const node = control('textarea.json', {default: JSON.stringify(schema.default ?? undefined)}, at, {rows: 2});
  node.placeholder ||= 'A JSON value';
  return {node, read: () => (node.value.trim() === '' ? undefined : readJSON(node.value, at.name))};
}

function selectField(schema, choices, at) {
  const usual = choices.findIndex(c => text(c.value) === text(schema.default));
  const blank = at.required ? 'Choose…' : usual >= 0 && !at.prefill ? `Default (${text(choices[usual].label)})` : 'Not set';
  const node = h('select', {required: at.required && at.enforce, name: at.name, ariaLabel: at.name},
    h('option', {value: ''}, blank),
    choices.map((c, i) => h('option', {value: i, selected: at.prefill && i === usual}, text(c.label))));
  return {node, read: () => choices[node.value]?.value};
}

function arrayField(schema, at) {
  const items = resolve(schema.items, at.root), choices = choicesOf(items);
  const orNothing = values => (values.length || (at.required && at.enforce) ? values : undefined);
  if (choices) {
    const boxes = choices.map(c => h('input', {type: 'checkbox', name: at.name, checked: at.prefill && list(schema.default).includes(c.value)}));
    return {
      node: h('div.choices', null, choices.map((c, i) => h('label.check', null, boxes[i], text(c.label)))),
      read: () => orNothing(choices.filter((_, i) => boxes[i].checked).map(c => c.value)),
    };
  }
  const fields = new Set();
  const add = button('Add an item', () => {
    const field = fieldFor(items, {...at, depth: at.depth + 1, required: true, enforce: true, budget: {left: maxFields}});
    const row = h('div.element', null, field.node, button('Remove', () => {
      fields.delete(field);
      row.remove();
    }, 'small'));
    fields.add(field);
    add.before(row);
    row.querySelector('input, select, textarea')?.focus();
  }, 'small');
  return {node: h('div.elements', null, add), read: () => orNothing([...fields].map(f => f.read()).filter(v => v !== undefined))};
}

function objectField(schema, at) {
  const enforce = at.required && at.enforce; // the members of an optional object may all be left out
  const members = Object.entries(isObject(schema.properties) ? schema.properties : {}).map(([name, declared]) => {
    const member = resolve(declared, at.root), required = list(schema.required).includes(name);
    at.budget.left--;
    const field = fieldFor(member, {...at, name, required, enforce, depth: at.depth + 1});
    const label = h('div.label', {onclick: () => field.node.focus()},
      h('b', null, (at.prefill && member.title) || name), h('span.quiet', null, typeOf(member)), required && h('span.required', null, 'required'));
    return {name, field, node: h('div.field', null, label, member.description && h('p.quiet', null, member.description), field.node)};
  });
  return {
    node: h(at.depth ? 'div.fields.nested' : 'div.fields', null, members.map(m => m.node)),
    read() {
      const given = members.map(m => [m.name, m.field.read()]).filter(([, value]) => value !== undefined);
      return given.length || enforce ? Object.fromEntries(given) : undefined;
    },
  };
}
