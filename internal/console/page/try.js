import {badge, button, code, duration, figure, fill, h, list, notice, segments, text} from './dom.js';
import {call} from './api.js';
import {form, readJSON} from './form.js';
import {ask} from './question.js';

const maxSilentRounds = 20, maxLogLines = 200;

// tryIt returns a form for a schema, and below it what comes of sending it.
// The left signal ends a call that is still running.
export function tryIt(schema, verb, roundFor, left) {
  const fields = form(schema, false), hasFields = fields.node.children.length > 0;
  const json = h('textarea.json', {rows: 6, spellcheck: false, ariaLabel: 'Arguments as JSON'});
  const editor = h('div'), modes = h('div.segments'), outcome = h('div.outcome', {ariaLive: 'polite'});
  const submit = h('button.primary', null, verb);
  const stop = Object.assign(button('Stop', () => running.abort()), {hidden: true});
  let mode, running, copied;

  function setMode(next) {
    // The JSON follows the form whenever the form has changed, and otherwise keeps what was typed in it.
    const values = next === 'json' && JSON.stringify(fields.read(), null, 2);
    if (values && values !== copied) json.value = copied = values;
    mode = next;
    fill(editor, mode === 'json' ? json : hasFields ? fields.node : h('p.quiet', null, 'It declares no arguments.'));
    fill(modes, segments([['form', 'Form'], ['json', 'JSON']], mode, chosen => reporting(() => setMode(chosen))));
  }

  async function reporting(work) {
    try {
      await work();
    } catch (error) {
      fill(outcome, error.name === 'AbortError' ? h('p.quiet', null, 'Stopped.') : notice(error.message));
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    running = new AbortController();
    [submit.disabled, stop.hidden] = [true, false];
    const values = () => (mode === 'json' ? readJSON(json.value, 'The arguments') : fields.read());
    await reporting(() => run(roundFor(values()), outcome, AbortSignal.any([left, running.signal])));
    [submit.disabled, stop.hidden] = [false, true];
  }

  setMode('form');
  const onkeydown = event => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && submit.click();
  return [h('form.try', {onsubmit, onkeydown}, h('header', null, h('h2', null, 'Arguments'), modes), editor, h('div.actions', null, submit, stop)), outcome];
}

// run sends rounds until one is not answered with questions.
async function run(first, outcome, signal) {
  const log = h('pre.log');
  let round = first, took = 0, silent = 0;
  for (;;) {
    const bar = h('progress'), doing = h('span.quiet', null, 'Running…'), began = performance.now();
    fill(outcome, h('div.running', null, bar, doing), log);
    const last = await call(round, signal, ({progress, log: line}) => {
      if (line) {
        log.append(`${text(line.level)}  ${text(line.data)}\n`);
        if (log.childNodes.length > maxLogLines) log.firstChild.remove();
      } else if (typeof progress.progress === 'number') {
        if (progress.total > 0) bar.value = progress.progress / progress.total;
        fill(doing, progress.message ?? figure(progress.progress));
      }
    });
    took += performance.now() - began;
    if (!last.asked) {
      fill(outcome, conclusion(last, took), log);
      return outcome.scrollIntoView({block: 'nearest'});
    }
    const answers = [];
    for (const question of last.asked.questions) answers.push([question.key, await ask(question, outcome, signal)]);
    if (!answers.length) {
      if (++silent > maxSilentRounds) throw new Error(`The server asked for ${maxSilentRounds} more rounds without a question or a result.`);
      await new Promise(resume => setTimeout(resume, 100 * silent));
    }
    round = {...first, requestState: last.asked.requestState, inputResponses: answers.length ? Object.fromEntries(answers) : undefined};
  }
}

function conclusion({result, error, code: errorCode}, took) {
  const verdict = !result ? badge(errorCode ? `error ${errorCode}` : 'refused', 'bad') : result.isError ? badge('tool error', 'warn') : badge('ok', 'good');
  const head = h('header', null, h('h2', null, 'Result'), verdict, h('span.quiet', null, duration(took)));
  if (!result) return [head, notice(error)];
  const blocks = list(result.content), structured = result.structuredContent;
  return [
    head,
    blocks.map(block),
    list(result.messages).map(m => [h('h3', null, m?.role), block(m?.content)]),
    list(result.contents).map(contents),
    structured !== undefined && h('details.fold', {open: !blocks.length}, h('summary', null, 'Structured content'), code(structured)),
    h('details.fold', null, h('summary', null, 'Raw result'), code(result)),
  ];
}

function block(b) {
  if (b?.type === 'text') return code(b.text);
  if (b?.type === 'resource') return contents(b.resource);
  return media(b?.mimeType, b?.data) ?? code(b);
}

function contents(c) {
  return [h('p.quiet', null, c?.uri), media(c?.mimeType, c?.blob) ?? code(c?.text ?? c)];
}

// media shows pictures and sound from their own bytes; nothing is fetched.
function media(type, base64) {
  if (typeof base64 !== 'string' || !/^(image|audio)\/[\w.+-]+$/.test(text(type))) return null;
  const src = `data:${type};base64,${base64}`;
  return type.startsWith('image') ? h('img.picture', {src, alt: `A picture of type ${type}`}) : h('audio', {src, controls: true});
}
