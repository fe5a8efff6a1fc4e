import {badge, button, fill, h, notice} from './dom.js';
import {form} from './form.js';

// ask puts one of the server's questions in place, and resolves to the answer.
export function ask(question, place, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(signal.reason), {once: true});
    const fields = question.url === undefined && form(question.schema, true), problem = h('div');
    const onsubmit = event => {
      event.preventDefault();
      try {
        resolve({action: 'accept', content: fields ? fields.read() : undefined});
      } catch (error) {
        fill(problem, notice(error.message));
      }
    };
    fill(place, h('form.question', {onsubmit},
      h('header', null, h('h2', null, 'The server asks'), badge(fields ? 'form' : 'web page', 'second')),
      h('p.prose', null, question.message),
      fields ? fields.node : link(question.url),
      problem,
      h('div.actions', null,
        h('button.primary', {value: 'accept'}, fields ? 'Answer' : 'Continue'),
        ['Decline', 'Cancel'].map(label => Object.assign(button(label, () => resolve({action: label.toLowerCase()})), {value: label.toLowerCase()})))));
    place.scrollIntoView({block: 'nearest'});
  });
}

// link shows the whole address and its true host. Only a click opens it.
function link(address) {
  const url = URL.parse(address);
  if (!['https:', 'http:'].includes(url?.protocol)) return notice(`This is not a web address, so it cannot be opened: ${address}`);
  return h('div.link', null,
    h('code', null, url.href),
    url.hostname.includes('xn--') && notice('This host has international characters, and may imitate another.'),
    h('p', null, h('a', {href: url.href, target: '_blank', rel: 'noopener noreferrer'}, 'Open ', h('b', null, url.host)), ' in a new tab, finish there, then continue.'));
}
