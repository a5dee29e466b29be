// What the apps' middleware adds to Express's requests and responses. Only the lint reads this file.
declare namespace Express {
  interface Request {
    token: string
    /** A name in one app, and a row in another. */
    user: any
    booking: any
    item: Record<string, any>
    field(name: string): string
  }
  interface Response {
    page(body: string): void
    refuse(status: number, message: string, body?: string): void
  }
}
