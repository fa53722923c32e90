using System.Text;

namespace Custody;

/// <summary>What the client does with a serializer.</summary>
internal static class Json
{
    /// <summary>Returns an ID or a name unless it would change on its way to the server.</summary>
    public static string Name(string text)
    {
        try
        {
            return Spelling.WellFormed(text);
        }
        catch (ArgumentException cause)
        {
            throw CustodyException.Invalid("an ID, a key or a name must be well-formed text, and not null", cause);
        }
    }

    /// <summary>Writes a value that is only ever compared.</summary>
    public static string Describe<T>(this ISerializer serializer, T value)
    {
        try
        {
            return serializer.Write(value);
        }
        catch (Exception cause)
        {
            throw CustodyException.Invalid($"a {typeof(T).Name} cannot be stored: {cause.Message}", cause);
        }
    }

    /// <summary>Writes a value, and refuses it unless it reads back the same.</summary>
    public static string Encode<T>(this ISerializer serializer, T value)
    {
        var text = serializer.Describe(value);
        if (typeof(T).IsPrimitive) return text;
        var copy = serializer.ReadBack<T>(text);
        serializer.Verify(text, copy);
        Hidden.Check(value, copy);
        return text;
    }

    public static T ReadBack<T>(this ISerializer serializer, string text)
    {
        try
        {
            return serializer.Read<T>(text);
        }
        catch (Exception cause)
        {
            throw CustodyException.Invalid($"a {typeof(T).Name} could not be read back: {cause.Message}", cause);
        }
    }

    /// <summary>Throws unless the copy that was read back from a text has lost nothing of it.</summary>
    public static void Verify<T>(this ISerializer serializer, string text, T copy)
    {
        var again = serializer.Describe(copy);
        try
        {
            if (again == text || serializer.Same(text, again)) return;
        }
        catch (Exception cause)
        {
            throw CustodyException.Invalid($"a {typeof(T).Name} cannot be stored: {cause.Message}", cause); // as with a member that it has twice
        }
        var kept = serializer.Split(again);
        var lost = serializer.Split(text)?.FirstOrDefault(part => kept?.GetValueOrDefault(part.Key) != part.Value).Key;
        throw CustodyException.Invalid($"{typeof(T).Name}{(lost is null ? "" : ".")}{lost} would not read back as it is; give each member in it a setter, or mark the member [JsonIgnore]");
    }

    /// <summary>Returns the exact text of each member of valid JSON, or null if it is no object. A member that is as before is passed over at once.</summary>
    public static Parts? Split(this ISerializer serializer, string json, Parts? before = null)
    {
        if (json.TrimStart()[0] != '{') return null;
        var parts = new Parts(before?.Count ?? 0);
        for (var at = json.IndexOf('"'); at >= 0; at = json.IndexOf('"', at))
        {
            var end = EndOfText(json, at) + 1;
            var (name, start) = (serializer.Unquote(json.AsSpan(at, end - at)), json.IndexOf(':', end) + 1);
            if (before?.GetValueOrDefault(name) is { } known && json.AsSpan(start).StartsWith(known) && json[start + known.Length] is ',' or '}')
            {
                (parts[name], at) = (known, start + known.Length);
                continue;
            }
            at = start;
            for (var depth = 0; depth > 0 || json[at] is not (',' or '}'); at++)
            {
                if (json[at] == '"') at = EndOfText(json, at);
                else depth += json[at] is '{' or '[' ? 1 : json[at] is '}' or ']' ? -1 : 0;
            }
            parts[name] = json.AsSpan(start, at - start).Trim().ToString();
        }
        return parts;
    }

    /// <summary>Returns the position of the quote that ends the string which starts at a position.</summary>
    public static int EndOfText(string json, int at)
    {
        while (json[++at] != '"')
        {
            if (json[at] == '\\') at++;
        }
        return at;
    }

    public static string Unquote(this ISerializer serializer, ReadOnlySpan<char> quoted) =>
        quoted.IndexOf('\\') < 0 ? quoted[1..^1].ToString() : serializer.Read<string>(quoted.ToString());

    public static string Join(this ISerializer serializer, IEnumerable<KeyValuePair<string, string>> parts)
    {
        var json = new StringBuilder("{");
        foreach (var (name, text) in parts) json.Append(json.Length > 1 ? "," : "").Append(serializer.Write(name)).Append(':').Append(text);
        return json.Append('}').ToString();
    }
}
