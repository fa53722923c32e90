namespace Custody;

/// <summary>
/// Reads a part that a serializer has written, for <see cref="Rules"/>. .NET Standard has no JSON reader to do it with.
/// A value is a string, a list, a dictionary or a <see cref="Word"/>.
/// </summary>
internal sealed class Tree(ISerializer serializer, string json)
{
    public const int MaxDepth = 64;
    private int at;

    /// <summary>Throws <see cref="FormatException"/> for what the server would not store.</summary>
    public object Read(int depth = 0)
    {
        var first = Next();
        if (first == '"') return Text();
        if (first is not ('[' or '{'))
        {
            var start = at;
            while (at < json.Length && json[at] is > ' ' and not (',' or ']' or '}')) at++;
            var word = json[start..at];
            return word is "null" or "true" or "false" || char.IsDigit(json[at - 1]) ? new Word(word) : throw new FormatException($"{word} is not JSON");
        }
        if (depth == MaxDepth) throw new FormatException($"it nests more than {MaxDepth} deep");
        at++;
        var (items, members) = first == '[' ? (new List<object>(), null) : ((List<object>?)null, new Dictionary<string, object>());
        while (Next() is not (']' or '}'))
        {
            items?.Add(Read(depth + 1));
            if (members is not null && Text() is var name && !members.TryAdd(name, Read(depth + 1))) throw new FormatException($"it has the member {name} twice");
        }
        at++;
        return (object?)items ?? members!;
    }

    private char Next()
    {
        while (json[at] is <= ' ' or ',' or ':') at++;
        return json[at];
    }

    private string Text()
    {
        var start = at;
        at = Json.EndOfText(json, at) + 1;
        return serializer.Unquote(json.AsSpan(start, at - start));
    }
}

/// <summary>A number, a boolean or null, as it is spelled.</summary>
internal sealed class Word(string text)
{
    public string Text { get; } = text;
}
