using System.ComponentModel;
using System.Runtime.CompilerServices;
using Custody.Wire;

namespace Custody;

/// <summary>A session of a record of type T. It keeps the record encoded, so every value that it hands out is the caller's own copy.</summary>
public sealed class Session<T> : Session where T : class
{
    private const string NotAsync = "An update's function must not be async. Await first, and then update.";

    /// <summary>A decoded copy of some parts, which nobody else has seen, for the next update.</summary>
    private (Parts Of, T Value)? spare;

    internal Session(Kind<T> kind, Claimed claim, Stored stored, Func<Session<T>, Task>? wanted, Func<Session<T>, Task>? mail)
        : base(kind.Holder, kind.Name, claim, stored)
    {
        Codec = kind.Codec;
        if (wanted is not null) OnWanted = () => wanted(this);
        if (mail is not null) OnMail = () => mail(this);
    }

    internal Codec<T> Codec { get; }
    private protected override Func<Task>? OnWanted { get; }
    private protected override Func<Task>? OnMail { get; }

    /// <summary>Returns a copy of the value. It never waits, and does not show a transaction that has yet to commit.</summary>
    public T Read() => Codec.Decode(Memory.All);

    /// <summary>Returns a copy of one field, without decoding the others.</summary>
    public TValue Read<TValue>(Field<T, TValue> field) => field.Read(Memory.Get(field.Name));

    /// <summary>
    /// Changes the value in memory, in place. It runs at once on the caller's thread unless an earlier call, such as a transaction,
    /// has the session. If the function throws, nothing changes.
    /// </summary>
    public Task UpdateAsync(Action<T> change, CancellationToken cancel = default) => UpdateAsync(InPlace(change), cancel);

    /// <summary>Replaces the value in memory with what the function returns, as for an immutable type.</summary>
    public Task UpdateAsync(Func<T, T> change, CancellationToken cancel = default) => ChangeAsync(Whole(change), cancel);

    /// <summary>Replaces one field with what the function returns, without encoding the others.</summary>
    public Task UpdateAsync<TValue>(Field<T, TValue> field, Func<TValue, TValue> change, CancellationToken cancel = default) => ChangeAsync(Part(field, change), cancel);

    /// <summary>Updates at once, or returns false if an earlier call has the session. It is for a tick that cannot wait.</summary>
    public bool TryUpdate(Action<T> change) => TryUpdate(InPlace(change));

    /// <inheritdoc cref="TryUpdate(Action{T})"/>
    public bool TryUpdate(Func<T, T> change) => TryChange(Whole(change));

    /// <inheritdoc cref="TryUpdate(Action{T})"/>
    public bool TryUpdate<TValue>(Field<T, TValue> field, Func<TValue, TValue> change) => TryChange(Part(field, change));

    /// <summary>Keeps an async lambda, whose later changes would be lost, from compiling.</summary>
    [Obsolete(NotAsync, error: true), EditorBrowsable(EditorBrowsableState.Never)]
    public Task UpdateAsync(Func<T, Task> change, CancellationToken cancel = default) => throw CustodyException.Invalid(NotAsync);

    /// <summary>Keeps an async lambda, whose later changes would be lost, from compiling.</summary>
    [Obsolete(NotAsync, error: true), EditorBrowsable(EditorBrowsableState.Never)]
    public bool TryUpdate(Func<T, Task> change) => throw CustodyException.Invalid(NotAsync);

    private static Func<T, T> InPlace(Action<T> change) => value =>
    {
        // The compiler cannot tell once an async lambda has been passed on as an Action.
        if (change.Method.IsDefined(typeof(AsyncStateMachineAttribute), false)) throw CustodyException.Invalid(NotAsync);
        change(value);
        return value;
    };

    private Func<Memory, Changes> Whole(Func<T, T> change) => memory =>
    {
        var before = memory.All;
        var draft = spare is { } kept && Stored.Changes(kept.Of, before).Count == 0 ? kept.Value : Codec.Decode(before);
        spare = null;
        var after = Codec.Encode(change(draft), before, out var copy);
        spare = (after, copy);
        return Stored.Changes(before, after);
    };

    private Func<Memory, Changes> Part<TValue>(Field<T, TValue> field, Func<TValue, TValue> change) => memory =>
    {
        var before = memory.Get(field.Name);
        var text = field.Serializer.Encode(change(field.Read(before)));
        if (text == before) return [];
        if (Codec.Validates) Codec.Validate(Codec.Decode(new Parts(memory.All) { [field.Name] = text }));
        return [(field.Name, text)];
    };
}

/// <summary>One top-level member of a record, from <see cref="Kind{T}.Field"/>.</summary>
public sealed class Field<T, TValue>
{
    internal Field(string name, ISerializer serializer) => (Name, Serializer) = (name, serializer);

    /// <summary>The member's name in JSON.</summary>
    public string Name { get; }

    internal ISerializer Serializer { get; }

    internal TValue Read(string? text) => text is null ? default! : Serializer.Read<TValue>(text);
}
