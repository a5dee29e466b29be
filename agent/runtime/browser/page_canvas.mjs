// Runs in the page: tells a canvas that stays blank from one that was drawn on.
/** @param {Record<string, any>} hutch */
export function readCanvases(hutch) {
  const LONGEST_SIDE = 1024

  /** @param {HTMLCanvasElement} canvas */
  function hasOneColour(canvas) {
    const [width, height] = [canvas.width, canvas.height].map((side) => Math.min(side, LONGEST_SIDE))
    if (!width || !height) return true
    const pen = Object.assign(/** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(width, height).getContext('2d', { willReadFrequently: true })), { imageSmoothingQuality: 'high' })
    try {
      pen.drawImage(canvas, 0, 0, width, height)
      const pixels = new Uint32Array(pen.getImageData(0, 0, width, height).data.buffer)
      return pixels.every((pixel) => pixel === pixels[0])
    } catch {
      return false // A picture from another origin was drawn on it.
    }
  }

  // WebGL empties its buffer once a frame is on the screen, so it is read right after the code that draws.
  const [drawn, due] = [new WeakSet(), new WeakSet()]
  /** @type {ProxyHandler<Function>['apply']} */
  const apply = (draw, context, values) => {
    const { canvas } = context
    if (!drawn.has(canvas) && !due.has(canvas)) {
      due.add(canvas)
      queueMicrotask(() => (hasOneColour(canvas) ? due.delete(canvas) : drawn.add(canvas)))
    }
    return Reflect.apply(draw, context, values)
  }
  for (const owner of /** @type {Record<string, any>[]} */ ([window.WebGLRenderingContext?.prototype, window.WebGL2RenderingContext?.prototype])) {
    for (const name of Object.keys(owner ?? {}).filter((key) => /^draw(Arrays|Elements|Range)/.test(key))) owner[name] = new Proxy(owner[name], { apply })
  }

  /** Whether it is a blank canvas, or a picture that holds nothing else. @type {(element: Element) => boolean} */
  hutch.isBlank = (element) => {
    if (element instanceof HTMLCanvasElement) return !drawn.has(element) && hasOneColour(element)
    const pictures = element.matches('figure, [role=img], [role=figure]') ? [...element.querySelectorAll('canvas, svg, img')] : []
    return pictures.length > 0 && pictures.every(hutch.isBlank)
  }
}
