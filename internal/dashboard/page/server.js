// The page's link to `spokectl dashboard`.

// The secret leaves the address bar at once. Session storage belongs to this tab and this port.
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

const silence = 15000;

// follow passes on each update, and says which is the first. It never connects
// again by itself: whoever had taken the port meanwhile would be sent the secret.
export async function follow(onUpdate, onLost) {
  const abort = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => abort.abort(), silence);
  };
  try {
    heard();
    const reader = (await call('fleet', {signal: abort.signal})).body.pipeThrough(new TextDecoderStream()).getReader();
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
