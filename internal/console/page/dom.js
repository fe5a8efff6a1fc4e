// Everything on the page is built here, from elements and text nodes. Nothing is ever parsed as HTML.

export const $ = id => document.getElementById(id);

const present = children => children.flat(Infinity).filter(c => c || c === 0).map(c => (c instanceof Node ? c : text(c)));

// h('p.quiet', {title: 'x'}, 'text', child). Absent and false children are skipped.
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  return fill(node, children);
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, children);
}

export function fill(node, ...children) {
  const kept = present(children);
  if (kept.length || node.firstChild) node.replaceChildren(...kept);
  return node;
}

// update redraws a node only if its data has changed, which keeps selections and scrolling.
const drawn = new WeakMap();
export function update(node, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  fill(node, draw());
}

// An upstream may put any JSON where text belongs.
export const text = value => (typeof value === 'string' ? value : JSON.stringify(value) ?? '');
export const list = value => (Array.isArray(value) ? value : []);
export const isObject = value => value !== null && typeof value === 'object' && !Array.isArray(value);

export const count = n => n.toLocaleString('en-GB');
export const plural = (n, one, many = one + 's') => `${count(n)} ${n === 1 ? one : many}`;
export const figure = n => count(Number(n.toPrecision(n < 1 ? 2 : 3)));
export const clock = ms => new Date(ms).toLocaleTimeString('en-GB');
export const duration = ms => (ms < 1000 ? `${figure(ms)} ms` : ms < 120e3 ? `${figure(ms / 1000)} s` : `${figure(ms / 60e3)} min`);
export const badge = (label, tone = 'plain') => h(`span.badge.${tone}`, null, label);
export const notice = message => h('p.notice', {role: 'alert'}, message);
export const button = (label, onclick, look = 'plain') => h(`button.${look}`, {type: 'button', onclick}, label);

const maxShown = 200_000;
export function code(value) {
  const all = typeof value === 'string' ? value : JSON.stringify(value, null, 2) ?? '';
  const shown = h('pre', null, all.slice(0, maxShown), all.length > maxShown && `\n… ${count(all.length - maxShown)} more characters; Copy takes them all`);
  const copy = button('Copy', async () => {
    try {
      await navigator.clipboard.writeText(all);
      copy.textContent = 'Copied';
    } catch { // there is no clipboard on plain HTTP away from localhost
      getSelection().selectAllChildren(shown);
      copy.textContent = 'Selected';
    }
    setTimeout(() => (copy.textContent = 'Copy'), 1500);
  }, 'copy');
  return h('div.code', null, shown, copy);
}

// segments draws a row of buttons, one of them pressed. Choices are [value, label].
export const segments = (choices, current, choose) =>
  choices.map(([value, label]) => h('button', {type: 'button', value, ariaPressed: String(value === current), onclick: () => choose(value)}, label));
