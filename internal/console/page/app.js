import {$} from './dom.js';
import {Locked, get, takeToken} from './api.js';
import {drawOverview} from './overview.js';
import {openCatalogue} from './catalogue.js';
import {drawConnect} from './connect.js';

const tabs = document.querySelectorAll('nav button');
let shown, timer;

function show(view) {
  if (view === shown) return;
  shown = document.body.dataset.view = view;
  for (const main of document.querySelectorAll('main')) main.hidden = main.id !== view;
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === view ? 'page' : null;
  if (view === 'catalogue') openCatalogue();
}

function setLive(live) {
  $('live').className = live ? 'up' : 'down';
  $('live').textContent = live ? 'Live' : 'Not connected';
}

async function poll() {
  try {
    if (!shown || !document.hidden) {
      const status = await get($('only-failed').checked ? 'status?failures' : 'status', AbortSignal.timeout(10_000));
      show(history.state?.view ?? 'overview');
      $('version').textContent = status.version;
      if ($('endpoint').textContent !== status.endpoint) $('endpoint').textContent = status.endpoint;
      drawOverview(status);
      drawConnect(status);
      setLive(true);
    }
  } catch (error) {
    if (error instanceof Locked) return show('locked');
    setLive(false);
  }
  clearTimeout(timer);
  timer = setTimeout(poll, 1000);
}

for (const tab of tabs) {
  tab.onclick = () => {
    if (tab.dataset.view !== shown) history.pushState({...history.state, view: tab.dataset.view}, '');
    show(tab.dataset.view);
  };
}

$('only-failed').onchange = () => {
  $('paused').checked = false;
  poll();
};

function start() {
  takeToken();
  poll();
}
addEventListener('popstate', start); // also when a new link is pasted into this tab
start();
