// The token moves from the link into this tab's history entry, which outlives a reload but is not in the address bar.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) history.replaceState({...history.state, token}, '', location.pathname);
}

export class Locked extends Error {}

// parse keeps the digits of numbers that a double cannot hold.
export const parse = json =>
  JSON.parse(json, (_, value, context) => (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(context.source) : value));

async function request(path, options) {
  if (!history.state?.token) throw new Locked();
  const reply = await fetch(`api/${path}`, {...options, headers: {Authorization: `Bearer ${history.state.token}`}});
  if (!reply.ok) throw new (reply.status === 401 ? Locked : Error)(await reply.text());
  return reply;
}

export const get = async (path, signal) => parse(await (await request(path, {signal})).text());

// call sends one round, passes progress and log events to heard, and returns the last event.
export async function call(round, signal, heard) {
  const reply = await request('call', {method: 'POST', body: JSON.stringify(round), signal});
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const {value, done} = await reader.read();
    if (done) throw new Error('The connection ended before the result came. The call may have run.');
    const lines = value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const event of lines.map(parse)) {
      if (!event.progress && !event.log) return event;
      heard(event);
    }
  }
}
