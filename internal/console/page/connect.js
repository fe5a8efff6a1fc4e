import {$, code, h, segments, update} from './dom.js';

let credential = 'key';

const shellQuoted = word => (/^[\w:/.@%+=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function snippets(url, authenticated) {
  const key = authenticated && credential === 'key';
  const bearer = value => (key ? {headers: {Authorization: `Bearer ${value}`}} : {});
  const variable = key ? ' Set MAYFLY_TOKEN to your key.' : '';
  return [
    {
      client: 'Claude Code', where: `Run this in a terminal.${variable}`,
      snippet: ['claude mcp add --transport http mayfly', shellQuoted(url), ...(key ? ['--header "Authorization: Bearer $MAYFLY_TOKEN"'] : [])].join(key ? ' \\\n  ' : ' '),
    },
    key ? {
      client: 'Claude Desktop', where: 'Save the first part as mayfly.json, and add the second to claude_desktop_config.json.',
      snippet: {mcpServers: {remote: {url, ...bearer('${MAYFLY_TOKEN}')}}},
      then: {mcpServers: {mayfly: {command: 'mayfly', args: ['serve', '--stdio', '--config', '/path/to/mayfly.json'], env: {MAYFLY_TOKEN: 'your key'}}}},
    } : {
      client: 'Claude Desktop', where: `Add this to claude_desktop_config.json.${authenticated ? ` First run: mayfly login ${shellQuoted(url)}` : ''}`,
      snippet: {mcpServers: {mayfly: {command: 'mayfly', args: ['serve', '--stdio', url]}}},
    },
    {client: 'Cursor', where: `Add this to ~/.cursor/mcp.json.${variable}`, snippet: {mcpServers: {mayfly: {url, ...bearer('${env:MAYFLY_TOKEN}')}}}},
    {
      client: 'VS Code', where: `Add this to .vscode/mcp.json.${key ? ' It asks for your key once.' : ''}`,
      snippet: {
        servers: {mayfly: {type: 'http', url, ...bearer('${input:mayfly-token}')}},
        ...(key && {inputs: [{type: 'promptString', id: 'mayfly-token', description: 'Mayfly API key', password: true}]}),
      },
    },
  ];
}

export function drawConnect(status) {
  const {endpoint, authenticated} = status;
  const choose = choice => {
    credential = choice;
    drawConnect(status);
  };
  update($('connect'), [endpoint, authenticated, credential], () => (!endpoint ? h('p.empty', null, 'This gateway has no HTTP endpoint.') : [
    h('header', null,
      h('div', null, h('h1', null, 'Connect a client'), h('p.quiet', null, authenticated ? 'This endpoint needs a credential.' : 'This endpoint needs no credential.')),
      authenticated && h('div.segments', null, segments([['key', 'API key'], ['oauth', 'OAuth sign-in']], credential, choose))),
    h('div.snippets', null, snippets(endpoint, authenticated).map(s =>
      h('section.card', null, h('h2', null, s.client), h('p.quiet', null, s.where), code(s.snippet), s.then && code(s.then)))),
  ]));
}
