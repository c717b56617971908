// The page's requests to `spokectl dashboard`.

// Move the secret out of the address bar at once, into session storage, which only this tab and this port can read.
if (location.hash) {
  sessionStorage.setItem('secret', location.hash.slice(1));
  history.replaceState(null, '', '/');
}
addEventListener('hashchange', () => location.reload());

let lost = false;

export async function call(path, options) {
  if (lost) throw new Error('Reload the page first.');
  const headers = {Authorization: 'Bearer ' + encodeURIComponent(sessionStorage.getItem('secret'))};
  const response = await fetch('/api/' + path, {...options, headers});
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), {status: response.status});
  return response;
}

// The stream counts as lost after this many milliseconds without a line.
const silence = 15000;

// follow reads the stream of updates, and calls onUpdate with each one and whether it is the first. It never
// reconnects, because another program may have taken the port meanwhile, and would be sent the secret.
export async function follow(onUpdate, onLost) {
  const abort = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => abort.abort(), silence);
  };
  try {
    heard();
    const response = await call('fleet', {signal: abort.signal});
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', first = true, chunk; !(chunk = await reader.read()).done;) {
      heard();
      const lines = chunk.value.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        onUpdate(JSON.parse(line), first);
        first = false;
      }
    }
  } catch (error) {
    if (error.status === 401) return onLost('This page lacks the secret: ' + error.message + '.');
  } finally {
    clearTimeout(timer);
    abort.abort();
  }
  lost = true;
  onLost('The page has lost `spokectl dashboard`: check that it and any forward still run, then reload.');
}
