// Splits code into the few kinds of token that a diff colours. It has no grammar, since a hunk is only a fragment.
// A string or a comment that is not closed runs on to the end, so that no pattern searches the same text again.
const slashes = /\/\/.*|\/\*[^]*?(?:\*\/|$)/
const hash = /(?<![^\s])#.*/
const doubleQuotes = /"(?:\\.|[^"\\\n])*"?/
const singleQuotes = /(?<!\w)'(?:\\.|[^'\\\n])*'?/
const oneCharacter = /'(?:\\.\w{0,8}|[^'\\\n])'/
const backticks = /`[^`]*`?/
const tripleQuotes = /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)/
const number = /\b\d[\w.]*/
const call = /\b[a-zA-Z_]\w*(?=\()/
const capitalised = /\b[A-Z]\w*/

const either = (...patterns) => new RegExp(patterns.map(({ source }) => source).join('|'))
const words = list => new RegExp(`(?<![\\w.$-])(?:${list.trim().split(/\s+/).join('|')})\\b`)
const quotes = either(doubleQuotes, singleQuotes)
const common = 'if else for while break continue return true false'
const classes = `${common} class new this null try catch finally throw switch case default do static import enum`

// program returns the patterns of a programming language. Where two match at one place, the earlier wins.
const program = (comment, string, keywords) =>
  ({ comment, string, keyword: words(keywords), number, name: call, type: capitalised })

// languages has the patterns for each list of file endings. A file with no ending goes by its name.
const languages = {
  go: program(slashes, either(doubleQuotes, oneCharacter, backticks), `${common} package import func var const type
    struct interface map chan go defer select switch case default range fallthrough goto nil iota`),
  'js jsx mjs cjs ts tsx mts cts': program(slashes, either(quotes, backticks), `${classes} const let var function async
    await yield export from as of in typeof instanceof delete void extends implements interface type undefined super`),
  'c h cc cpp cxx hpp hh m mm': program(slashes, either(doubleQuotes, oneCharacter), `${classes} include define ifdef
    ifndef endif struct union typedef const extern inline sizeof goto void int char long short unsigned float double
    bool auto namespace using template typename public private protected virtual delete nullptr`),
  'java kt kts scala cs swift dart groovy gradle proto': program(slashes, either(tripleQuotes, quotes), `${classes}
    package using namespace public private protected internal abstract final override interface struct protocol extends
    implements throws void int long boolean bool double var val let const fun func def in is when guard async await nil`),
  rs: program(slashes, either(doubleQuotes, oneCharacter), `${common} fn let mut const static struct enum trait impl type
    pub use mod crate super self match loop in as where move ref dyn async await unsafe`),
  php: program(slashes, quotes, `${classes} function fn namespace use public private protected extends implements const
    foreach as echo match`),
  'py pyi': program(hash, either(tripleQuotes, quotes), `${common} def class import from as elif try except finally raise
    with yield lambda pass in is not and or async await assert del global nonlocal None True False`),
  'rb rake gemfile ex exs': program(hash, quotes, `${common} def defp defmodule class module end do elsif unless case when
    then begin rescue ensure yield self nil and or not require fn`),
  'sh bash zsh makefile mk dockerfile': {
    comment: hash,
    string: quotes,
    keyword: words(`if then elif else fi for in while until do done case esac function return local export
      FROM RUN COPY ENV ARG WORKDIR USER CMD ENTRYPOINT`),
    type: /\$[{(]?\w+[})]?/,
  },
  sql: program(/--.*|\/\*[^]*?(?:\*\/|$)/, singleQuotes, (list => `${list} ${list.toUpperCase()}`)(`select from where
    insert into values update set delete create alter drop add table column index view join left inner on group order by
    having limit and or not null is in as primary key references unique default case when then else end with union`)),
  'json jsonc': { comment: slashes, type: /"(?:\\.|[^"\\\n])*"(?=:)/, string: doubleQuotes, keyword: words('true false null'), number },
  'yaml yml toml ini cfg env tf': {
    comment: hash,
    type: /(?<![\w.-])[\w.-]+(?=:(?!\S)| ?=)/,
    string: either(tripleQuotes, quotes),
    keyword: words('true false null'),
    number,
  },
  'css scss less': { comment: /\/\*[^]*?(?:\*\/|$)/, string: quotes, keyword: /@[\w-]+/, type: /(?<![\w-])[\w-]+(?=: )/, number },
  'html htm xml svg vue svelte': {
    comment: /<!--[^]*?(?:-->|$)/,
    keyword: /(?<=<\/?)[\w:-]+/,
    type: /(?<![\w:-])[\w:-]+(?==)/,
    string: /(?<==)(?:"[^"]*"?|'[^']*'?)/,
  },
  'md markdown': { name: /(?<![^\n])#+ .*/, string: /`[^`\n]*`?/ },
}

// tokenizerFor returns a function from a file's lines to each line's tokens, or nothing for an unknown language.
export function tokenizerFor(path) {
  const ending = path.split(/[./]/).at(-1).toLowerCase()
  const patterns = Object.entries(languages).find(([endings]) => endings.split(' ').includes(ending))?.[1]
  if (!patterns) return
  const anyToken = new RegExp(Object.entries(patterns).map(([kind, { source }]) => `(?<${kind}>${source})`).join('|'), 'g')
  return lines => {
    const code = lines.join('\n'), tokens = [[]]
    const add = (text, kind) => text.split('\n').forEach((part, i) => {
      if (i > 0) tokens.push([])
      if (part) tokens.at(-1).push({ text: part, kind })
    })
    let end = 0
    for (const { 0: text, index, groups } of code.matchAll(anyToken)) {
      add(code.slice(end, index))
      add(text, Object.keys(groups).find(kind => groups[kind]))
      end = index + text.length
    }
    add(code.slice(end))
    return tokens
  }
}
