// The map: a card for each group, and a tile for each of its clusters, the worst first.

import {$, badge, button, count, el, fill, healths, number, redraw, sign} from './text.js';
import {open, opened} from './panel.js';

const named = 48; // A card with up to this many clusters shows their names.
// Until the user asks for more, a card and the whole map show at most this many tiles. That keeps a large fleet
// quick to draw, and all of its groups in sight.
const [perCard, perMap] = [230, 1500];
const cards = new Map();

export function drawMap(rows, selectors) {
  const members = new Map();
  for (const row of rows) {
    for (const group of row.groups ?? ['']) {
      if (!members.has(group)) members.set(group, new Map([...healths.keys()].map(health => [health, []])));
      members.get(group).get(row.health).push(row);
    }
  }
  for (const [group, card] of cards) {
    if (!members.has(group)) {
      card.node.remove();
      cards.delete(group);
    }
  }
  // The group default comes last, because it merely holds every cluster that is not labelled for another.
  const rank = group => ['default', ''].indexOf(group);
  const groups = [...members.keys()].sort((a, b) => rank(a) - rank(b) || (a < b ? -1 : 1));
  const most = Math.max(named, Math.min(perCard, Math.floor(perMap / groups.length)));
  arrange($('map'), groups.map(group => {
    if (!cards.has(group)) cards.set(group, newCard(group));
    const card = cards.get(group);
    card.draw = () => drawCard(card, members.get(group), selectors.get(group), most);
    card.draw();
    return card.node;
  }));
}

function newCard(group) {
  const card = {group, head: el('div.line'), grid: el('div'), tiles: new Map(), all: false};
  card.more = button('.link', () => {
    card.all = !card.all;
    card.draw();
  });
  card.node = el('section.card', card.head, card.grid, card.more);
  card.node.dataset.group = group;
  return card;
}

function drawCard(card, byHealth, selector, most) {
  const totals = [...byHealth].filter(([, rows]) => rows.length).map(([health, rows]) => [health, rows.length]);
  const all = [...byHealth.values()].flat();
  redraw(card.head, [selector, totals], () => [
    Object.assign(el('h2', card.group || 'In no group'), {title: selector ?? ''}),
    el('span.muted', count(all.length, 'cluster')),
    el('span.totals.end', totals.map(([health, n]) =>
      Object.assign(el('span.badge', sign(health), number(n)), {title: healths.get(health)}))),
  ]);

  const small = all.length > named;
  const tiles = new Map();
  for (const row of card.all ? all : all.slice(0, most)) {
    let tile = card.tiles.get(row.name);
    if (tile?.row.health !== row.health || tile.small !== small) tile = newTile(row, small);
    tile.classList.toggle('opened', row.name === opened());
    tiles.set(row.name, Object.assign(tile, {row, small}));
  }
  for (const [name, tile] of card.tiles) if (tiles.get(name) !== tile) tile.remove();
  card.tiles = tiles;
  card.grid.className = small ? 'tiles' : 'chips';
  arrange(card.grid, tiles.values());

  const rest = all.slice(most);
  card.more.hidden = !rest.length;
  card.more.textContent = card.all ? 'Show fewer' :
    `Show ${number(rest.length)} more${rest[0]?.health === 'ready' ? ', all ready' : ''}`;
}

function newTile(row, small) {
  const tile = small ? el('i.sign.' + row.health) : el('button.chip', sign(row.health), row.name);
  tile.role = 'button';
  tile.ariaLabel = `${row.name}: ${healths.get(row.health)}`;
  return tile;
}

// arrange moves only the nodes that are out of place.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const tileAt = event => event.target.closest('[role=button]');
const tip = $('tip');

$('map').onclick = event => {
  const row = tileAt(event)?.row;
  tip.hidden = true;
  if (row) open(row.name);
};
$('map').onpointerleave = () => { tip.hidden = true; };
$('map').onpointerover = event => {
  const tile = tileAt(event);
  tip.hidden = !tile;
  if (!tile) return;
  const {row} = tile;
  const works = row.works && `${row.ready ?? 0} of ${count(row.works, 'work')} ready`;
  fill(tip, el('div.line', el('b', row.name), badge(row.health)), row.note && el('p', row.note),
    el('p.muted', [row.version, works].filter(Boolean).join(' · ')));
  const box = tile.getBoundingClientRect();
  tip.style.left = Math.max(0, Math.min(box.left, innerWidth - tip.offsetWidth - 16)) + 'px';
  const fitsBelow = box.bottom + tip.offsetHeight + 16 < innerHeight;
  tip.style.top = (fitsBelow ? box.bottom + 8 : box.top - tip.offsetHeight - 8) + 'px';
};
