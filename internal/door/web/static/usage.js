// Has usage counted by the days of this browser's time zone.
import { connect } from './live.js'

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone
const link = document.getElementById('to-usage')
const search = `?${new URLSearchParams({ zone })}`

if (link) {
  link.search = search
} else if (location.search !== search) {
  history.replaceState(null, '', search)
  if (!document.hidden) connect()
}
