// Names and metadata go into the page only as text nodes, never as HTML.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The response, or an error with the server's own words.
export async function ask(path, query = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("The viewer has stopped. Run patchcodec view again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const askJson = async (path, query) => (await ask(path, query)).json();

// Calls that come while the work is under way become one more run after it.
export function oneAtATime(work) {
  let isBusy = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isBusy) return;
    isBusy = true;
    while (isDue) {
      isDue = false;
      await work().catch(complain);
    }
    isBusy = false;
  };
}

export function complain(error) {
  $("#message").textContent = error?.message ?? "";
  $("#message").hidden = !error;
}
