import {clock, fill, h, svg} from './dom.js';

const width = 600, height = 100;

// The least of 1, 2 and 5 times a power of ten that holds n.
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 2, 5, 10].find(m => m * power >= n * 0.999999);
}

// runs splits a series at its gaps.
function runs(points, value, top) {
  const all = [[]];
  points.forEach((point, i) => {
    const v = value(point);
    if (v === null) all.push([]);
    else all.at(-1).push([(i / (points.length - 1)) * width, height - (v / top) * height]);
  });
  return all.filter(run => run.length);
}

// chart returns a card, and a function that draws points in it. Each series is
// {label, tone, value(point)}, with null for no value. The card's figures are
// those of the point under the pointer, or else of the latest that has any.
export function chart({title, format, least, series}) {
  const figures = h('div.figures'), when = h('span.quiet'), scale = h('span.scale');
  const plot = svg('svg', {viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}, last five minutes`});
  let points = [], pointed = null;

  function draw(next = points) {
    points = next;
    const top = ceiling(Math.max(least, ...points.flatMap(p => series.map(s => s.value(p) ?? 0))));
    const point = points[pointed] ?? points.findLast(p => series[0].value(p) !== null);
    const x = (pointed / (points.length - 1)) * width;
    fill(plot,
      [0, height / 2, height].map(y => svg('path', {class: 'grid', d: `M0 ${y}H${width}`})),
      series.toReversed().map(s => runs(points, s.value, top).map(run => svg('g', {class: s.tone},
        svg('path', {class: 'area', d: `M${run[0][0]} ${height}L${run.join('L')}V${height}z`}),
        svg('path', {class: run.length > 1 ? 'line' : 'line dot', d: `M${run.join('L')}h0`})))),
      pointed !== null && svg('path', {class: 'cursor', d: `M${x} 0V${height}`}));
    fill(figures, series.map(s => {
      const v = point ? s.value(point) : null;
      return h(`span.${s.tone}`, null, h('b', null, v === null ? '–' : format(v)), s.label);
    }));
    fill(scale, format(top));
    fill(when, pointed === null ? 'last 5 min' : clock(point.from));
  }

  plot.onpointermove = event => {
    const box = plot.getBoundingClientRect();
    pointed = Math.round(Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1) * (points.length - 1));
    draw();
  };
  plot.onpointerleave = () => {
    pointed = null;
    draw();
  };
  return {node: h('section.card.chart', null, h('header', null, h('h2', null, title), when), figures, h('div.plot', null, plot, scale)), draw};
}
