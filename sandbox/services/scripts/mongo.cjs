// What Hutch asks of MongoDB, through Node's driver. The shell starts too slowly.
const { createHash } = require("node:crypto");
const { once } = require("node:events");

const DRIVER = "mongodb";
const { MongoClient, BSON } = require(DRIVER);
const env = /** @type {Record<string, string>} */ (process.env);
const SYSTEM = ["admin", "config", "local"];
const MAX_COLUMNS = 200;

const client = new MongoClient(`mongodb://${encodeURIComponent(`${env.RUN}/mongodb-${env.PORT}.sock`)}`, {
  directConnection: true,
  serverSelectionTimeoutMS: 5000,
});
const admin = client.db("admin");

/** @param {unknown} value */
async function print(value) {
  if (!process.stdout.write(JSON.stringify(value) + "\n")) await once(process.stdout, "drain");
}

/** @returns {Promise<string[]>} */
async function databaseNames() {
  /** @type {{ databases: { name: string }[] }} */
  const { databases } = await admin.command({ listDatabases: 1, nameOnly: true });
  return databases.map(({ name }) => name).filter((name) => !SYSTEM.includes(name));
}

/**
 * The top-level fields of all documents, `_id` first.
 * @param {any} collection
 * @returns {Promise<{ _id: string, types: string[] }[]>}
 */
async function fields(collection) {
  const stages = [
    { $project: { field: { $objectToArray: "$$ROOT" } } },
    { $unwind: "$field" },
    { $group: { _id: "$field.k", types: { $addToSet: { $type: "$field.v" } } } },
    { $match: { _id: { $ne: "_id" } } },
    { $sort: { _id: 1 } },
    { $limit: MAX_COLUMNS },
  ];
  return [{ _id: "_id", types: ["objectId"] }, ...(await collection.aggregate(stages).toArray())];
}

/** @param {any} value */
function cell(value) {
  if (value === undefined || value === null) return null;
  if (value instanceof Date) return value.toJSON();
  const isPlain = typeof value !== "object" || value instanceof BSON.ObjectId;
  return (isPlain ? String(value) : BSON.EJSON.stringify(value)).slice(0, Number(env.WIDTH)).toWellFormed();
}

/** @type {Record<string, () => Promise<unknown>>} */
const operations = {
  async ready() {
    const state = await admin.command({ isMaster: 1 });
    if (state.ismaster) return;
    const set = { _id: env.REPLICA_SET, members: [{ _id: 0, host: `${env.ADDRESS}:${env.PORT}` }] };
    if (!state.setName) await admin.command({ replSetInitiate: set });
    process.exitCode = 1;
  },

  async accounts() {
    if (!env.DB_USER || !env.DB_PASSWORD) return;
    // A URL with no authSource logs in to the database that it names.
    for (const name of new Set(["admin", ...env.DATABASES.split("\n").filter(Boolean)])) {
      const { users } = await client.db(name).command({ usersInfo: env.DB_USER });
      const command = { [users.length ? "updateUser" : "createUser"]: env.DB_USER };
      await client.db(name).command({ ...command, pwd: env.DB_PASSWORD, roles: [{ role: "root", db: "admin" }] });
    }
  },

  flush: () => admin.command({ fsync: 1 }),

  async databases() {
    for (const name of await databaseNames()) await print(name);
  },

  async tables() {
    for (const database of await databaseNames()) {
      for (const { name } of await client.db(database).listCollections({ type: "collection" }).toArray()) {
        if (name.startsWith("system.")) continue;
        const collection = client.db(database).collection(name);
        const found = await fields(collection);
        const hash = createHash("sha256");
        let rows = 0;
        for await (const document of collection.find({}, { raw: true, sort: { _id: 1 } })) {
          hash.update(document);
          rows += 1;
        }
        const text = found.filter(({ types }) => types.some((type) => /string|object|array|binData/.test(type)));
        const [columns, text_columns] = [found, text].map((list) => list.map(({ _id }) => _id));
        await print({ database, name, columns, text_columns, key: ["_id"], rows, checksum: hash.digest("hex") });
      }
    }
  },

  async rows() {
    const collection = client.db(env.DATABASE).collection(env.TABLE);
    const found = await fields(collection);
    const page = { sort: { _id: 1 }, skip: Number(env.OFFSET), limit: Number(env.LIMIT) };
    for await (const document of collection.find({}, page)) {
      await print(found.map(({ _id }) => (Object.hasOwn(document, _id) ? cell(document[_id]) : null)));
    }
  },
};

operations[process.argv[1]]()
  .catch((/** @type {Error} */ error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => client.close());
