// Keeps a long request from being approved before its end has been on the screen.
import { toast } from './post.js'

customElements.define('read-first', class extends HTMLElement {
  // A custom state outlasts a redraw, which would remove an attribute.
  #states = this.attachInternals().states
  #resizes = new ResizeObserver(() => this.#look())
  #isRead = false

  constructor() {
    super()
    this.addEventListener('scroll', () => this.#look(), true)
    this.addEventListener('click', event => {
      this.#look()
      if (this.#isRead || !event.target.closest('.primary')) return
      event.stopPropagation()
      toast('Nothing was approved. Scroll to the end of the request first.')
      this.querySelector('.request').focus({ preventScroll: true })
    })
  }

  connectedCallback() {
    this.#resizes.observe(this)
  }

  disconnectedCallback() {
    this.#resizes.disconnect()
  }

  #look() {
    const text = this.querySelector('.request')
    if (!text?.clientHeight) return
    this.#isRead ||= text.scrollHeight - text.scrollTop - text.clientHeight < 4
    this.#states[this.#isRead ? 'delete' : 'add']('unread')
  }
})
