import {$, badge, code, count, fill, h, list, notice, segments, text} from './dom.js';
import {get} from './api.js';
import {tryIt} from './try.js';

const strings = names => ({
  type: 'object',
  properties: Object.fromEntries(names.map(a => [a?.name, {type: 'string', description: a?.description}])),
  required: names.filter(a => a?.required).map(a => a.name),
});

// Each list: what names an item, the form that tries it, and the request that the form's values make.
const kinds = {
  tools: {label: 'Tools', key: 'name', verb: 'Call tool', schema: t => t.inputSchema, round: (t, values) => ({method: 'tools/call', name: t.name, arguments: values})},
  prompts: {label: 'Prompts', key: 'name', verb: 'Get prompt', schema: p => strings(list(p.arguments)), round: (p, values) => ({method: 'prompts/get', name: p.name, arguments: values})},
  resources: {label: 'Resources', key: 'uri', verb: 'Read', schema: () => strings([]), round: r => ({method: 'resources/read', name: r.uri})},
  resourceTemplates: {
    label: 'Templates', key: 'uriTemplate', verb: 'Read',
    schema: t => strings([{name: 'uri', required: true, description: `A URI of the form ${t.uriTemplate}`}]),
    round: (_, values) => ({method: 'resources/read', name: values.uri}),
  },
};

let current = 'tools', stale, chosen, loading, leave;

export function openCatalogue() {
  stale = true;
  load();
  $('search').focus();
}

$('search').oninput = () => load();
$('more').onclick = () => load({offset: $('items').children.length});

async function load(extra = {}) {
  loading?.abort();
  const {signal} = (loading = new AbortController());
  const query = new URLSearchParams({list: current, q: $('search').value, ...extra, ...(stale && {refresh: ''})});
  try {
    draw(await get(`catalogue?${query}`, signal), 'offset' in extra);
    stale = false;
  } catch (error) {
    if (!signal.aborted) fill($('problems'), notice(error.message));
  }
}

function draw(page, more) {
  const labels = Object.entries(kinds).map(([name, kind]) => [name, [kind.label, h('small', null, count(page.counts[name] ?? 0))]]);
  fill($('lists'), segments(labels, current, name => {
    current = name;
    load();
  }));
  fill($('problems'), page.problems.map(notice));
  const rows = page.items.map(item => row(kinds[current], item));
  if (more) {
    $('items').append(...rows);
  } else {
    fill($('items'), rows.length ? rows : h('p.empty', null, $('search').value ? 'Nothing matches.' : 'None are offered.'));
    $('items').parentNode.scrollTop = 0;
  }
  $('more').hidden = $('items').children.length >= (page.counts[current] ?? 0);
}

// name greys the server's part of SERVER__NAME.
function name(full) {
  const [, server, own] = /^(.+?__(?=.))?(.*)$/s.exec(full);
  return h('code', null, server && h('span.quiet', null, server), own);
}

function row(kind, item) {
  const id = `${kind.label} ${item[kind.key]}`;
  const node = h('button.item', {type: 'button', value: item[kind.key], ariaCurrent: id === chosen ? 'true' : null},
    name(item[kind.key]), h('span.quiet', null, text(item.description ?? item.title ?? '').slice(0, 200)));
  node.onclick = () => {
    chosen = id;
    for (const other of $('items').children) other.ariaCurrent = other === node ? 'true' : null;
    drawDetail(kind, item);
  };
  return node;
}

function drawDetail(kind, item) {
  leave?.abort();
  leave = new AbortController();
  const hints = item.annotations ?? {};
  fill($('detail'),
    h('header', null, h('h1', null, name(item[kind.key])),
      hints.readOnlyHint ? badge('read-only', 'good') : hints.destructiveHint && badge('destructive', 'bad'),
      hints.idempotentHint && badge('idempotent'), item.mimeType && badge(item.mimeType)),
    item.title && h('h3', null, item.title),
    item.description && h('p.prose', null, item.description),
    tryIt(kind.schema(item), kind.verb, values => kind.round(item, values), leave.signal),
    h('details.fold', null, h('summary', null, 'Definition'), code(item)));
}
