// Splits lines of code into tokens. highlight.min.js is the file of that name in the npm package
// @highlightjs/cdn-assets, unchanged.
importScripts('highlight.min.js')

const characters = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#x27;': "'" }

// tokensOf returns the tokens of each line. highlight.js answers in HTML, which the page is never given.
function tokensOf(lines, language) {
  const html = hljs.highlight(lines.join('\n'), { language, ignoreIllegals: true }).value
  const tokens = [[]], scopes = []
  for (const [part, opened] of html.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (opened) scopes.push(opened)
    else if (part === '</span>') scopes.pop()
    else if (part === '\n') tokens.push([])
    else tokens.at(-1).push({ scope: scopes.at(-1), text: part.replace(/&[^;]+;/g, entity => characters[entity]) })
  }
  return tokens
}

onmessage = ({ data: { path, texts } }) => {
  // Languages go by their files' endings too, and a Makefile by its whole name.
  const language = path.split(/[./]/).at(-1)
  postMessage(hljs.getLanguage(language) ? texts.map(lines => tokensOf(lines, language)) : [])
}
