// The page's names for the server's types, which check.sh generates from /openapi.json.

import type { Verbs } from "../openapi.js";

export type Verb = keyof Verbs;
export type Request<V extends Verb> = Verbs[V]["request"];
export type Result<V extends Verb> = Verbs[V]["result"];
/** A request with no field that the verb lacks. TypeScript alone looks for those only in a literal. */
export type Exact<V extends Verb, Given> = Given & Record<Exclude<keyof Given, keyof Request<V>>, never>;
/** Some fields of a request, all given. */
type Given<V extends Verb, Field extends keyof Request<V>> = Required<Pick<Request<V>, Field>>;

export type Model = Result<"model">;
export type Text = Pick<Request<"lens">, "prompt" | "token_ids" | "system" | "messages">;
export type Query = Text & Pick<Request<"lens">, "position" | "changes" | "base">;
export type Message = Given<"lens", "messages">["messages"][number];
export type Piece = Result<"generate">;
export type Target = Pick<Request<"attribute"> | Request<"graph">, "token" | "versus">;
export type Sampling = Given<"generate", "tokens" | "temperature" | "seed"> &
  Pick<Request<"generate">, "think_tokens" | "chat_template_kwargs">;
export type Generation = Query & Sampling;
export type Tokens = Result<"tokens">;
export type Token = Tokens["tokens"][number];
export type Activations = Result<"activations">;
export type Guesses = Result<"lens">;
export type Attention = Result<"attention">;
export type Attribution = Result<"attribute">;
export type Part = Attribution["parts"][number];

export type Card = Result<"card">;
export type Scored = Card["writes"][number];
export type Context = Card["contexts"][number];
export type Prototype = NonNullable<Card["prototype"]>;
export type Search = Request<"slots"> & Given<"slots", "order" | "offset" | "count">;
export type Found = Result<"slots">;
export type Progress = Result<"index">;

export type Graph = Result<"graph">;
export type GraphNode = Graph["nodes"][number];
export type Group = Graph["groups"][number];
export type Edge = Graph["edges"][number];

type AnyChange = Given<"lessons", "changes">["changes"][number];
export type Gain = { kind: "slot" | "head" } & Required<Pick<AnyChange, "layer" | "index" | "gain">>;
export type Lesson = { kind: "line" | "fact" } & Required<Pick<AnyChange, "prompt" | "text">> &
  Pick<AnyChange, "subject" | "chat">;
export type Steering = { kind: "direction" } & Required<Pick<AnyChange, "name" | "like" | "unlike" | "strength">>;
export type Change = Gain | Lesson | Steering;
export type Memory = Result<"lessons">["memories"][number];
export type Step = NonNullable<Result<"lessons">["progress"]>;
