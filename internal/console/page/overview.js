import {$, badge, clock, count, duration, figure, fill, h, plural, update} from './dom.js';
import {chart} from './chart.js';

const charts = [
  chart({title: 'Rate', format: figure, least: 1, series: [{label: 'calls a second', tone: 'accent', value: p => p.calls / Math.max(p.seconds, 1)}]}),
  chart({title: 'Errors', format: n => `${figure(n)}%`, least: 5, series: [{label: 'of calls', tone: 'bad', value: p => (p.calls ? (100 * p.failed) / p.calls : 0)}]}),
  chart({title: 'Latency', format: duration, least: 1, series: [
    {label: 'median', tone: 'accent', value: p => p.p50 || null},
    {label: '99th percentile', tone: 'second', value: p => p.p99 || null},
  ]}),
];
fill($('charts'), charts.map(c => c.node));

export function drawOverview(status) {
  // A step that has only just begun says little, unless it has the first calls.
  const [before, filling] = status.points.slice(-2);
  const points = filling.seconds < 2 && (before.calls || !filling.calls) ? status.points.slice(0, -1) : status.points.slice(1);
  for (const c of charts) c.draw(points);
  drawUpstreams(status.upstreams);
  if (!$('paused').checked) drawCalls(status);
}

let rows = new Map(); // by name; kept, so that an open one stays open

function drawUpstreams(upstreams) {
  const down = upstreams.filter(u => u.health === 'down').length;
  fill($('upstream-summary'), plural(upstreams.length, 'server'), down > 0 && [', ', h('span.bad', null, `${down} down`)]);
  rows = new Map(upstreams.map(u => [u.name, rows.get(u.name) ?? h('details.upstream', null, h('summary'), h('div.inside'))]));
  update($('upstreams'), [...rows.keys()], () => (rows.size ? [...rows.values()] : h('p.empty', null, 'No servers are configured.')));
  for (const u of upstreams) {
    const [summary, inside] = rows.get(u.name).children;
    update(summary, {...u, stderr: null}, () => upstreamSummary(u));
    update(inside, [u.processes, u.running, u.stderr], () => upstreamInside(u));
  }
}

const healthTones = {up: 'good', down: 'bad', starting: 'warn'};

function upstreamSummary(u) {
  const facts = [u.transport, u.protocolVersion, u.running > 0 && plural(u.running, 'process', 'processes'), u.restarts > 0 && plural(u.restarts, 'restart')];
  return [
    h('span.name', null, h('b', null, u.name), u.era && badge(u.era, u.era === 'modern' ? 'accent' : 'plain')),
    h(`span.state.${healthTones[u.health] ?? 'quiet'}`, null, u.health),
    h('span.quiet', null, facts.filter(Boolean).join(' · ')),
    h('span.quiet.number', null, plural(u.tools, 'tool')),
    u.reason && h('span.reason', null, u.reason),
  ];
}

function upstreamInside(u) {
  const started = p => new Date(p.started).toLocaleString('en-GB', {dateStyle: 'medium', timeStyle: 'short'});
  return [
    u.running > 0 && h('table', null,
      h('tr', null, h('th', null, 'Process'), h('th', null, 'Caller'), h('th.number', null, 'Started')),
      u.processes.map(p => h('tr', null, h('td', null, p.pid), h('td', null, p.caller || h('span.quiet', null, 'everyone')), h('td.number', null, started(p))))),
    u.running > u.processes.length && h('p.quiet', null, `and ${count(u.running - u.processes.length)} more`),
    u.stderr.length > 0 && h('div.stderr', {role: 'log', ariaLabel: 'Standard error'}, h('pre', null, u.stderr.join('\n'))),
    !u.running && !u.stderr.length && h('p.quiet', null, 'No process, and nothing on standard error.'),
  ];
}

function drawCalls({calls, total}) {
  fill($('call-total'), `${count(total)} since start`);
  $('no-calls').hidden = calls.length > 0;
  update($('calls'), [total, calls[0]], () => calls.map(callRow));
}

const outcomeTones = {ok: 'good', input_required: 'second', task: 'second', tool_error: 'warn', error: 'bad', timeout: 'bad'};

function callRow(c) {
  return h('tr', null,
    h('td.quiet', null, clock(c.ended)),
    h('td', {title: `${c.method} ${c.name}`},
      h('code', null, c.server && h('span.quiet', null, `${c.server} `), c.name || c.method),
      c.error && h('div.reason', {title: `${c.code}: ${c.error}`}, c.error)),
    h('td', {title: c.caller}, c.caller || h('span.quiet', null, 'anonymous')),
    h('td', null, badge(c.outcome.replace('_', ' '), outcomeTones[c.outcome])),
    h('td.quiet', {title: c.traceId ?? ''}, h('code.trace', null, c.traceId)),
    h('td.number', null, duration(c.took)));
}
